"""Sign and verify a bundle with `ssh-keygen -Y`. The signature, in BUNDLE.sig, covers every byte of the tar file."""

import base64
import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from ....module_utils._common.errors import CommandError, ConflictError, InputError, IntegrityError, ParameterError
from ....module_utils._common.files import CHUNK_SIZE, write_text
from ....module_utils._common.process import ProcessResult, run
from ..._ansible.overlay import get_run_directory
from ..._conda.environment_file import decode_text
from ..namespaces import Namespace
from ..store import ArtifactStore
from . import archive

if TYPE_CHECKING:
    from ..._ansible.context import TaskContext

NAMESPACE = "gpufleet-bundle"
_HEADER = "-----BEGIN SSH SIGNATURE-----"
_PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa|sk)-\S+\s+(AAAA\S+)")
_FINGERPRINT = re.compile(r"SHA256:[\w+/]{43}")
_TIMEOUT_SECONDS = 24 * 3600  # for hundreds of gigabytes on a removable disk
# `run` gives it no terminal either, so a passphrase is never asked for.
_NO_PROMPT = {"SSH_ASKPASS_REQUIRE": "never", "DISPLAY": None, "WAYLAND_DISPLAY": None}


class Signers(NamedTuple):
    path: Path
    text: str  # in the format of allowed_signers


def get_signature_path(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}.sig")


def read_signature(bundle: Path) -> str | None:
    """Return None if BUNDLE.sig is missing, or is no SSH signature."""
    with contextlib.suppress(FileNotFoundError, UnicodeError):
        text = _normalize_text(get_signature_path(bundle).read_bytes())
        return text if text.startswith(_HEADER) else None
    return None


def read_signers(context: "TaskContext") -> Signers | None:
    """Read stack_bundle_signers. A line that is only a public key gets the principal `signer`."""
    name = context.get_variable("stack_bundle_signers")
    if name is None or name == "":
        return None
    expected, next_step = "an allowed_signers file or an OpenSSH public key file", "Name a file such as release.pub."
    if not isinstance(name, str):
        raise ParameterError("stack_bundle_signers", name, f"the path of {expected}", next_step)
    path, lines = _find_key_file(context, "stack_bundle_signers", os.path.expandvars(name)), []
    with contextlib.suppress(UnicodeError):
        lines = _normalize_text(context.read_file(path)).splitlines()
    lines = [f"signer {line}" if _PUBLIC_KEY.match(line) else line for line in lines]
    if not any(_PUBLIC_KEY.search(line) for line in lines if not line.startswith("#")):
        next_step += " `ssh-keygen -y` prints the public key of a private key, and `ssh-keygen -i` converts PuTTY's."
        raise ParameterError("stack_bundle_signers", str(path), expected, next_step)
    return Signers(path, "".join(f"{line}\n" for line in lines))


def verify_bundle(bundle: Path, signers: Signers, store: ArtifactStore) -> tuple[archive.Manifest, str]:
    """Return the manifest that was signed, and the signer. A member is authentic if it matches that manifest.

    The file is hashed again only if it, its signature or `signers` changed. The key's validity is checked each time.
    """
    summary = f"Cannot verify the bundle {bundle}"
    with archive.open_bundle(bundle) as stream, store.create_temp_directory() as directory:
        if (signature := read_signature(bundle)) is None:
            reason = f"stack_bundle_signers is set, and there is no SSH signature in {get_signature_path(bundle)}"
            raise IntegrityError(summary, reason, "Copy that file with the bundle, or make it with bundle_signing_key.")
        write_text(directory / "signature", signature)
        write_text(directory / "signers", signers.text)
        files: list[str | Path] = ["-f", directory / "signers", "-s", directory / "signature"]
        principals = _run_keygen("-Y", "find-principals", *files)
        if principals.returncode:
            detail = principals.get_output_tail().replace(str(directory / "signers"), str(signers.path))
            reason = f"it is not signed by a currently valid key of {signers.path}\n{detail}"
            raise IntegrityError(summary, reason, "Check who made the bundle, and that its .sig file is complete.")
        head, status = archive.read_head(stream), os.fstat(stream.fileno())

        def check_signature() -> dict[str, str]:
            for principal in principals.stdout.splitlines():
                is_valid, output = _pipe_bundle(
                    ["-Y", "verify", "-n", NAMESPACE, "-I", principal, *files], head, stream
                )
                if is_valid:
                    return {"signer": output.partition(" signature for ")[2].splitlines()[0]}
            detail = output.replace(str(directory / "signers"), str(signers.path))
            reason = f"it was altered, or its signature is for another file or a namespace other than {NAMESPACE}"
            raise IntegrityError(summary, f"{reason}\n{detail}", "Copy the bundle and its .sig file again.")

        identity = [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        key = [identity, hashlib.sha256(head).hexdigest(), signature, signers.text, principals.stdout]
        signer = store.get_or_create(Namespace.VERIFIED_BUNDLES, key, check_signature)["signer"]
    return archive.parse_head(head, bundle), signer


class BundleSigner:
    """Signs `bundle` with a private key, or with the agent's key if `key_file` is a public key."""

    def __init__(self, bundle: Path, key_file: Path) -> None:
        self._bundle, self._key_file = bundle, key_file
        if get_signature_path(bundle).exists() and read_signature(bundle) is None:
            next_step = "Move or delete that file."
            raise ConflictError(f"Cannot overwrite {get_signature_path(bundle)}", "it is no SSH signature", next_step)
        if not (match := _FINGERPRINT.search(_run_keygen("-l", "-f", key_file).stdout)):
            reason = "ssh-keygen finds no OpenSSH key in it, or other users can read the private key"
            raise InputError(
                "Invalid bundle_signing_key", reason, "Name a private key with mode 0600, or a public key."
            )
        self.fingerprint = match[0]

    def is_signed(self) -> bool:
        """Return whether the bundle has a valid signature of this key."""
        if not self._bundle.exists() or (signature := read_signature(self._bundle)) is None:
            return False
        with self._bundle.open("rb") as stream:
            path = get_signature_path(self._bundle)
            result = _run_keygen("-Y", "check-novalidate", "-n", NAMESPACE, "-s", path, stdin=stream)
        if result.returncode or self.fingerprint not in result.stdout:
            return False
        # A new certificate has the fingerprint of its key, so compare it with the one in the signature.
        public_key = _PUBLIC_KEY.match(self._key_file.read_text(errors="replace"))
        payload = "".join(signature.splitlines()[1:-1])
        return not public_key or base64.b64decode(public_key[1]) in base64.b64decode(payload)

    def sign(self) -> None:
        with self._bundle.open("rb") as stream:
            signature = _run_keygen("-Y", "sign", "-n", NAMESPACE, "-f", self._key_file, stdin=stream).check(
                f"Cannot sign {self._bundle} with the key {self.fingerprint}",
                "No passphrase is asked for: add an encrypted key to ssh-agent with ssh-add, and run again.",
            )
        write_text(get_signature_path(self._bundle), signature)


@contextlib.contextmanager
def open_key_file(context: "TaskContext", name: str) -> Iterator[Path]:
    """Yield the file `name`, or a private copy if ssh-keygen cannot read it as it is: in a vault, or with CRLF."""
    path = _find_key_file(context, "bundle_signing_key", name)
    content = context.read_file(path)
    with tempfile.TemporaryDirectory(dir=get_run_directory().parent) as directory:
        with contextlib.suppress(UnicodeError):
            if (text := _normalize_text(content)).encode() != path.read_bytes():
                write_text(path := Path(directory, path.name), text, 0o600)
        yield path


def _find_key_file(context: "TaskContext", variable: str, name: str) -> Path:
    if "PRIVATE KEY" in name or _PUBLIC_KEY.search(name):  # no message may quote it
        raise InputError(f"Invalid {variable}", "expected a path, not a key", "Save the key in a file, and name that.")
    if not (path := context.find_file(name)).is_file():
        raise ParameterError(variable, name, "a file, not a directory", "Name the file.")
    return path


def _normalize_text(content: bytes) -> str:
    return "".join(f"{line.strip()}\n" for line in decode_text(content).strip().splitlines())


def _run_keygen(*args: str | Path, stdin: IO[bytes] | int = subprocess.DEVNULL) -> ProcessResult:
    if not shutil.which("ssh-keygen"):
        raise CommandError("Cannot run ssh-keygen", "it is not in PATH", "Install OpenSSH 8.2 or later.")
    return run(["ssh-keygen", *args], _NO_PROMPT, _TIMEOUT_SECONDS, stdin=stdin)


def _pipe_bundle(args: list[str | Path], head: bytes, stream: IO[bytes]) -> tuple[bool, str]:
    """Give ssh-keygen `head` itself, and then the rest of `stream`, so no later write can change what it verified."""
    read_descriptor, write_descriptor = os.pipe()

    def write_bundle() -> None:
        with contextlib.suppress(BrokenPipeError), os.fdopen(write_descriptor, "wb") as pipe:
            pipe.write(head)
            shutil.copyfileobj(stream, pipe, CHUNK_SIZE)

    stream.seek(len(head))
    with ThreadPoolExecutor(1) as pool, os.fdopen(read_descriptor, "rb") as pipe:
        writer = pool.submit(write_bundle)
        result = _run_keygen(*args, stdin=pipe)
    writer.result()
    return not result.returncode, result.get_output_tail()
