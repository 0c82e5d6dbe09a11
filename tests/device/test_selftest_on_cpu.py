"""The whole self-test on the CPU."""

from selftesting import rows_of, run_whole


def test_it_passes(gym):
    report = run_whole(gym, "cpu")
    assert report["machine"]["devices"] == ["cpu"]
    assert "stand-in" in rows_of(report)["speed/tiny-beside-loop"]["detail"]
