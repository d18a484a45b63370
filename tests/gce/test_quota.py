import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.config import stackfile
from kubeup.config.load import load
from kubeup.gce import quota
from tests.gce.examples import THREE_ZONES, config
from tests.lab.tools import REPO

NEW_PROJECT = {"CPUS": 8, "CPUS_ALL_REGIONS": 12, "IN_USE_ADDRESSES": 4, "SSD_TOTAL_GB": 250, "INSTANCES": 8}


def test_the_default_stack_fits_a_new_project():
    needs = quota.needs(load(stackfile.read(REPO / "stacks/Pulumi.gce-dev.yaml")).config, largest=True)
    assert (needs["CPUS"], needs["IN_USE_ADDRESSES"], needs["SSD_TOTAL_GB"]) == (6, 2, 170)
    assert all(amount <= NEW_PROJECT[metric] for metric, amount in needs.items())


def added_by(pool, **options):
    return quota.needs(config(pools={"a": pool}), **options) - quota.needs(config(pools={}))


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        ({"machineType": "n2-standard-8"}, {"N2_CPUS": 16, "CPUS": 0}),
        ({"machineType": "n1-custom-6-8192"}, {"CPUS": 12}),
        ({"machineType": "c3-standard-4-lssd"}, {"C3_CPUS": 8}),
        ({"machineType": "e2-medium"}, {"CPUS": 2}),
        ({"machineType": "n4-standard-2"}, {"HDB_TOTAL_GB": 100, "SSD_TOTAL_GB": 0}),
        ({"diskType": "pd-standard", "diskSize": 30}, {"DISKS_TOTAL_GB": 60}),
        ({"publicAddresses": True}, {"IN_USE_ADDRESSES": 2}),
        ({"accelerators": [{"type": "nvidia-tesla-t4", "count": 2}]}, {"NVIDIA_T4_GPUS": 4}),
    ],
)
def test_a_pool_draws_on_the_quotas_of_its_kind(pool, expected):
    added = added_by({"size": 2, **pool})
    assert {metric: added[metric] for metric in expected} == expected


def test_the_cloud_tells_the_size_that_a_name_does_not():
    assert added_by({"size": 1, "machineType": "a2-highgpu-1g"}, cpus={"a2-highgpu-1g": 12})["A2_CPUS"] == 12


@pytest.mark.parametrize(("limit", "metric"), [(0, "CPUS"), (16, "PREEMPTIBLE_CPUS")])
def test_spot_has_its_own_quota_only_once_that_is_granted(limit, metric):
    added = added_by({"size": 1, "spot": True}, limits={"PREEMPTIBLE_CPUS": limit})
    assert added[metric] == added["CPUS"] + added["PREEMPTIBLE_CPUS"] == 2


def test_a_private_cluster_in_an_existing_network_takes_no_address():
    network = {"existing": {"network": "shared", "subnet": "shared"}}
    assert "IN_USE_ADDRESSES" not in quota.needs(config(private=True, network=network))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 50), st.integers(1, 50))
def test_an_autoscaled_pool_needs_what_fixed_pools_at_its_bounds_need(low, more):
    def needs(pool, **options):
        return quota.needs(config(zones=THREE_ZONES, pools={"a": pool}), **options)

    scaled = {"autoscale": {"min": low, "max": low + more}}
    assert needs(scaled) == needs({"size": low})
    assert needs(scaled, largest=True) == needs({"size": low + more})
