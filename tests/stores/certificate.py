"""TLS for the tests' own servers."""

import subprocess
from pathlib import Path

from tests.support.servers import HOST


class Certificate:
    """A self-signed certificate for loopback, which servers and their clients all present."""

    def __init__(self, directory):
        self.file, self.key = Path(directory, "loopback.crt"), Path(directory, "loopback.key")
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
            f" -subj /CN=loopback -addext subjectAltName=IP:{HOST}"
        )
        command = [*request.split(), "-out", self.file, "-keyout", self.key]
        subprocess.run(command, check=True, capture_output=True)

    @property
    def client_options(self):
        return {"ssl_ca_certs": self.file, "ssl_certfile": self.file, "ssl_keyfile": self.key}

    def directives(self, port):
        files = {
            "tls_cert_file": self.file,
            "tls_ca_cert_file": self.file,
            "tls_key_file": self.key,
        }
        quoted = {name: f'"{path}"' for name, path in files.items()}
        return {
            "port": 0,
            "tls_port": port,
            "tls_replication": "yes",
            "tls_cluster": "yes",
        } | quoted
