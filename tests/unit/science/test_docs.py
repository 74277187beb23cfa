def test_the_example_in_the_manual_runs(examples):
    exec(examples("campaign.md")[0], names := {})
    assert names["campaign"].should_stop() == (True, "every transition is known within 1 K")
