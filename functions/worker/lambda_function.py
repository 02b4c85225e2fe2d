from runfeed.functions import worker
from runfeed.runtime.loading import load_agent
from runfeed.storage.writing.platform import Platform

platform = Platform.from_environment()
handler = worker.create(platform, load_agent(platform.settings))
