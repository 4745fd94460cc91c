import runpy
from pathlib import Path


def test_the_example_shows_balance_and_verifies_both_samplers(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "detailed_balance.py")
    output = capsys.readouterr().out
    assert output.count("OK: the sampler converges") == 2
    assert float(output.split("between opposite flows:")[1].split()[0]) < 1e-15
