"""What a beamline's start-up folder has already. Here the devices are simulated: start them with `sva sim`.

It connects to the simulator on SVA_SIM_PORT, and publishes to the proxy whose input is SVA_PROXY (HOST:PORT).
"""

from sva_bluesky.demo.servers import simulated_namespace

globals().update(simulated_namespace())
