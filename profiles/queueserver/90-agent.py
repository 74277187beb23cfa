"""The agent's plan, and its look at the devices. Copy this file into your own start-up folder.

The agent reads msgpack. If your RunEngine publishes pickles, give it a second proxy:

    from bluesky.callbacks.zmq import Publisher
    from sva_bluesky.beamline.wire import pack
    RE.subscribe(Publisher("localhost:5579", serializer=pack))
"""

from sva_bluesky.beamline.worker import inspector, sva_measure  # noqa: F401

sva_inspect = inspector(globals())
