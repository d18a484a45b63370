"""factory.talos.dev, and Compute Engine's import of what it serves."""

import io
import json
import re
import tarfile
from functools import partial

from tests.lab.gce.api import ApiError, route
from tests.lab.gce.store import invalid
from tests.lab.web import Response

ADDRESS = "198.51.100.3"
PLAIN = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"


class Factory:
    """An image's disk.raw only says which Talos it is."""

    def __init__(self, lab, cloud):
        self._cloud = cloud
        self.schematics = {PLAIN}
        self.versions = {"1.10.9", "1.11.5", "1.11.6", "1.12.5", "1.12.6"}
        self.systems = {}  # by the link of the image that was imported
        lab.serve_https(ADDRESS, ["factory.talos.dev"], partial(cloud.faults.answer, app=self._answer))
        cloud.compute.instances.images = self._import

    def _answer(self, request):
        return route(request, {r"GET /image/(\w+)/v([\d.]+)/gcp-(amd64|arm64)\.raw\.tar\.gz": self._image})

    def _image(self, _, schematic, version, architecture):
        if schematic not in self.schematics or version not in self.versions:
            raise ApiError(404, "not found")
        disk = json.dumps({"version": version, "schematic": schematic}).encode()
        archive, entry = io.BytesIO(), tarfile.TarInfo("disk.raw")
        entry.size = len(disk)
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            tar.addfile(entry, io.BytesIO(disk))
        return Response(archive.getvalue())

    def _import(self, image):
        image["status"] = "READY"
        source = image.get("rawDisk", {}).get("source", "")
        try:
            bucket, name = re.fullmatch(r"https://storage\.googleapis\.com/([^/]+)/(.+)", source).groups()
            archive = io.BytesIO(self._cloud.storage.buckets[bucket].objects[name][1])
            with tarfile.open(fileobj=archive, mode="r:gz") as tar:
                self.systems[image["selfLink"]] = json.load(tar.extractfile("disk.raw"))
        except AttributeError, KeyError, EOFError, tarfile.TarError:
            raise invalid(
                "rawDisk.source", "It must be a .tar.gz in Cloud Storage that holds disk.raw."
            ) from None
