def test_the_examples_in_the_manual_run(examples):
    exec("".join(examples("campaign.md")), names := {})
    assert names["campaign"].should_stop() == (True, "every transition is known within 1 K")
    assert abs(names["own"].transitions()[0].position - 290) < 0.2


def test_the_example_of_a_ramp_runs(examples):
    exec("".join(examples("ramp.md")), names := {})
    assert names["transition"].branch == "up"
