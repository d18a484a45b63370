"""Certificates for the stand-ins' servers."""

import base64
import datetime
import hashlib
import ipaddress
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from .machineconfig import pem

PEM = serialization.Encoding.PEM


def issue(subject, names, ca):
    """A key and a certificate, signed by `ca` (as a machine config holds one) or else by itself."""
    key = signer = ed25519.Ed25519PrivateKey.generate()
    subject = issuer = x509.Name.from_rfc4514_string(subject)
    if ca:
        issuer = x509.load_pem_x509_certificate(pem(ca["crt"])).subject
        signer = serialization.load_pem_private_key(pem(ca["key"]), None)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    if names:
        builder = builder.add_extension(
            x509.SubjectAlternativeName([_general_name(n) for n in names]), critical=False
        )
    certificate = builder.sign(
        signer, hashes.SHA256() if isinstance(signer, ec.EllipticCurvePrivateKey) else None
    )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, certificate.public_bytes(PEM)


def _general_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def fingerprint(certificate):
    """What a node in maintenance mode prints on its console."""
    key = x509.load_pem_x509_certificate(certificate).public_key()
    der = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(hashlib.sha256(der).digest()).decode()


def server_context(pair, client_ca, protocol):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols([protocol])
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(pair))
        file.flush()
        context.load_cert_chain(file.name)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=pem(client_ca["crt"]).decode())
    return context


class Listeners:
    """One TLS service on a changing set of addresses. Losing an address drops its connections."""

    def __init__(self, loop, port):
        self.loop, self.port, self.servers, self.connections = loop, port, {}, {}

    async def serve(self, addresses, protocol=None, context=None):
        for address in set(self.servers) - set(addresses):
            self.servers.pop(address).close()
            for transport in self.connections.pop(address):
                transport.abort()
        for address in set(addresses) - set(self.servers):
            transports = self.connections[address] = set()
            self.servers[address] = await self.loop.create_server(
                lambda transports=transports: _tracked(protocol(), transports),
                address,
                self.port,
                ssl=context(),
            )


def _tracked(protocol, transports):
    class Tracked:
        def __getattr__(self, name):
            return getattr(protocol, name)

        def connection_made(self, transport):
            self.transport = transport
            transports.add(transport)
            protocol.connection_made(transport)

        def connection_lost(self, error):
            transports.discard(self.transport)
            protocol.connection_lost(error)

    return Tracked()
