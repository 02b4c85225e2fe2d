from runfeed.functions import worker
from runfeed.runtime.loading import load_agent
from runfeed.runtime.watchdog import Watchdog
from runfeed.storage.writing.platform import Platform

platform = Platform.from_environment()
watchdog = Watchdog.fork(platform)
handler = worker.create(platform, load_agent(platform.settings), watchdog)
