"""What it takes to put TLS or Sentinel before a real Redis."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodeherd.runtime.ports import HOST
from nodeherd.runtime.processes import Child
from nodeherd_lab.servers import find


def self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=redis")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return str(path)


def start_sentinel(stack, folder, *settings):
    config, log = folder / "sentinel.conf", folder / "sentinel.log"
    config.write_text("\n".join([f"bind {HOST}", *settings, ""]))
    sentinel = Child("sentinel", [find("redis-server"), config, "--sentinel"], log=log)
    stack.callback(sentinel.kill)
    sentinel.wait_until(lambda: "+monitor" in log.read_text())
