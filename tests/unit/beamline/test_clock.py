from types import SimpleNamespace

from sva_bluesky.beamline.plans import clock


def test_only_the_hardware_is_sped_up(monkeypatch):
    wall = SimpleNamespace(now=50.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: wall.now))
    beam = clock.BeamClock(speedup=100, already_s=1000)
    wall.now += 3  # the agent thinks
    with beam.hardware():
        wall.now += 2
        beam.pause()
        wall.now += 7
        beam.resume()
    assert (beam.now(), beam.working()) == (1000 + 3 + 200 + 7, 1000 + 3 + 200)
