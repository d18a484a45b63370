import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeup.errors import KubeupError
from kubeup.rollout import each, keeps_quorum, roll, waves
from kubeup.versions import refused_step


@given(st.integers(0, 5), st.integers(0, 30), st.integers(1, 10))
def test_waves_take_each_machine_once_and_control_planes_first_and_alone(planes, workers, most):
    control_planes, others = [f"cp{i}" for i in range(planes)], [f"w{i}" for i in range(workers)]
    order = waves(control_planes, others, most)
    assert [machine for wave in order for machine in wave] == control_planes + others
    assert all(len(wave) == 1 for wave in order[:planes])
    assert all(1 <= len(wave) <= most for wave in order)


def test_the_first_failure_stops_a_roll():
    events = []

    def change(machine):
        events.append(machine)
        if machine == "b":
            raise KubeupError("b failed")

    with pytest.raises(KubeupError, match="b failed"):
        roll([["a"], ["b"], ["c"]], change, events.append)
    assert events == [["a"], "a", ["b"], "b"]


def test_each_reports_every_failure():
    def fail(name):
        raise KubeupError(f"{name} failed")

    with pytest.raises(KubeupError, match="a failed\nb failed"):
        each(fail, ["a", "b"])


def test_quorum():
    assert keeps_quorum("abc", "abc", "a")
    assert keeps_quorum("abc", "ab", "c")
    assert not keeps_quorum("abc", "ab", "a")
    assert not keeps_quorum("ab", "abx", "a")


@given(st.integers(30, 40), st.integers(30, 40), st.integers(0, 20), st.integers(0, 20))
def test_a_version_may_stay_on_its_minor_or_go_up_one(old, new, old_patch, patch):
    assert (refused_step(f"1.{old}.{old_patch}", f"1.{new}.{patch}") is None) == (new - old in (0, 1))
