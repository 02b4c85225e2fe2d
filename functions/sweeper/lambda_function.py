from runfeed.functions import sweeper
from runfeed.storage.writing.platform import Platform

handler = sweeper.create(Platform.from_environment())
