"""A small Pulumi program with one of each resource that kubeup declares, for the lab's own tests."""

import pulumi
from pulumi_gcp import compute, projects, secretmanager, serviceaccount, storage

config = pulumi.Config()
REGION, ZONE, IMAGE = "us-central1", "us-central1-a", "ubuntu-os-cloud/ubuntu-2404-lts-amd64"
SCRIPT = """
disk=/dev/disk/by-id/google-data
if [ -e $disk ]; then
  blkid -p $disk || mkfs.ext4 -q $disk
  mount --mkdir $disk /mnt/data && echo boot >> /mnt/data/boots
fi
mkdir -p /www && hostname > /www/index.html && busybox httpd -p 8080 -h /www
echo serving
"""

apis = ("compute", "iam", "iap", "secretmanager", "cloudresourcemanager")
ready = pulumi.ResourceOptions(
    depends_on=[projects.Service(api, service=f"{api}.googleapis.com") for api in apis]
)
account = serviceaccount.Account("vms", account_id="lab-vms", opts=ready)
projects.IAMMember("viewer", project=account.project, role="roles/compute.viewer", member=account.member)
serviceaccount.IAMMember(
    "user", service_account_id=account.name, role="roles/iam.serviceAccountUser", member=account.member
)
secrets = {}
for name in ("granted", "withheld"):
    secrets[name] = secretmanager.Secret(name, secret_id=name, replication={"auto": {}}, opts=ready)
    secretmanager.SecretVersion(name, secret=secrets[name].id, secret_data=f"the {name} secret's value")
secretmanager.SecretIamMember(
    "reader",
    secret_id=secrets["granted"].id,
    role="roles/secretmanager.secretAccessor",
    member=account.member,
)
bucket = storage.Bucket("files", name="lab-files", location=REGION, uniform_bucket_level_access=True)
storage.BucketIAMMember("files", bucket=bucket.name, role="roles/storage.objectViewer", member=account.member)
storage.BucketObject("file", bucket=bucket.name, name="a/file", source=pulumi.FileAsset("Pulumi.yaml"))

network = compute.Network("net", name="net", auto_create_subnetworks=False, opts=ready)
subnet = compute.Subnetwork(
    "subnet",
    name="subnet",
    region=REGION,
    network=network.id,
    ip_cidr_range="10.240.0.0/20",
    secondary_ip_ranges=[{"range_name": "pods", "ip_cidr_range": "10.244.0.0/16"}],
)
router = compute.Router("router", name="router", region=REGION, network=network.id)
if config.get_bool("nat", True):
    compute.RouterNat(
        "nat",
        name="nat",
        region=REGION,
        router=router.name,
        nat_ip_allocate_option="AUTO_ONLY",
        source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
    )
web_clients = ["10.240.0.0/20", "35.191.0.0/16", "209.85.152.0/22", "35.235.240.0/20", "203.0.113.0/24"]
compute.Firewall(
    "web",
    name="web",
    network=network.id,
    source_ranges=config.get_object("clients", web_clients),
    target_tags=["web"],
    allows=[{"protocol": "tcp", "ports": ["22", "8080"]}],
)

nic = {
    "subnetwork": subnet.id,
    "alias_ip_ranges": [{"ip_cidr_range": "/24", "subnetwork_range_name": "pods"}],
}
common = {
    "tags": ["web"],
    "labels": {"cluster": "lab"},
    "service_account": {"email": account.email, "scopes": ["cloud-platform"]},
    "shielded_instance_config": {"enable_secure_boot": True},
}
metadata = {"startup-script": SCRIPT, "enable-guest-attributes": "TRUE"}
internal = {"region": REGION, "address_type": "INTERNAL", "subnetwork": subnet.id}
disk = compute.Disk(
    "data", name="data", zone=ZONE, size=config.get_int("size", 10), type="pd-ssd", opts=ready
)
own = compute.Address("server", name="server", **internal)
compute.Instance(
    "server",
    name="server",
    zone=ZONE,
    machine_type=config.get("machineType", "e2-standard-2"),
    allow_stopping_for_update=True,
    boot_disk={"initialize_params": {"image": config.get("image", IMAGE)}},
    attached_disks=[{"source": disk.id, "device_name": "data"}],
    network_interfaces=[nic | {"network_ip": own.address}],
    metadata=metadata | {"note": config.get("note", "first")},
    **common,
)
template = compute.InstanceTemplate(
    "pool",
    name_prefix="pool-",
    machine_type=config.get("machineType", "e2-standard-2"),
    disks=[{"source_image": IMAGE, "boot": True, "disk_size_gb": 20, "disk_type": "pd-balanced"}],
    network_interfaces=[nic | {"access_configs": [{}]}],
    metadata=metadata,
    **common,
)
compute.InstanceGroupManager(
    "pool",
    name="pool",
    zone=ZONE,
    base_instance_name="pool",
    target_size=1,
    versions=[{"instance_template": template.self_link_unique}],
    update_policy={
        "type": "OPPORTUNISTIC",
        "minimal_action": "REPLACE",
        "replacement_method": "RECREATE",
        "max_surge_fixed": 0,
        "max_unavailable_fixed": 1,
    },
    opts=pulumi.ResourceOptions(ignore_changes=["targetSize"]),
)

group = compute.InstanceGroup("backends", name="backends", zone=ZONE, network=network.id)
check = compute.RegionHealthCheck(
    "web",
    name="web",
    region=REGION,
    http_health_check={"port": 8080},
    check_interval_sec=1,
    timeout_sec=1,
    opts=ready,
)
for scheme in ("INTERNAL", "EXTERNAL"):
    name, private = scheme.lower(), scheme == "INTERNAL"
    address = compute.Address(name, name=name, **internal if private else {"region": REGION}, opts=ready)
    service = compute.RegionBackendService(
        name,
        name=name,
        region=REGION,
        protocol="TCP",
        load_balancing_scheme=scheme,
        health_checks=check.id,
        backends=[{"group": group.id, "balancing_mode": "CONNECTION"}],
    )
    compute.ForwardingRule(
        name,
        name=name,
        region=REGION,
        load_balancing_scheme=scheme,
        ip_address=address.address,
        ports=["8080"],
        backend_service=service.id,
        subnetwork=subnet.id if private else None,
    )
    pulumi.export(name, address.address)
