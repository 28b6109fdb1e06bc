"""The user's secrets: one encrypted file, whose key is in the system's keyring where there is one."""

import json
import re
from typing import Literal

from ..disk import Stamp, editing_home, maestro_home, stamp, whole_file
from ..errors import InputError, MaestroError, suggestion
from ..jsontext import dump

FORMAT = 1
SHORTEST, LONGEST = 6, 64 << 10
# What local servers' guides tell people to use where no key is needed.
PLACEHOLDERS = frozenset(
    """empty none null test fake dummy local ollama vllm sglang lm-studio lmstudio llama.cpp anything placeholder
    whatever unused no-key nokey api-key api_key your-api-key not-needed not_needed not-required not-used
    no-key-required sk-no-key-required token-abc123""".split()  # noqa: SIM905
)
_SERVICE = "jupyter-maestro"
KeyPlace = Literal["keyring", "file"]


class Vault:
    def __init__(self) -> None:
        self._path = maestro_home() / "vault.json"
        self._key_path = maestro_home() / "vault.key"
        self._stamp: Stamp = None
        self._values: dict[str, str] = {}
        self._key = b""
        self.key_place: KeyPlace | None = None

    def values(self) -> dict[str, str]:
        if (now := stamp(self._path)) != self._stamp:
            self._values = self._decrypt() if now else {}
            self._stamp = now
        return self._values

    def set(self, name: str, value: str) -> None:
        if not re.fullmatch(r"[\w.-]{1,100}", name):
            raise InputError(f"{name!r} cannot name a secret. Use letters, digits, '.', '_' and '-'.")
        if not SHORTEST <= len(value.strip()) <= LONGEST and value.lower() not in PLACEHOLDERS:
            raise InputError(
                f"A secret has {SHORTEST} to {LONGEST:,} characters, and this has {len(value.strip()):,}. "
                "A shorter one cannot be removed from text without harming other words."
            )
        with editing_home():
            self._encrypt(self.values() | {name: value})

    def delete(self, name: str) -> None:
        with editing_home():
            values = dict(self.values())
            if values.pop(name, None) is None:
                raise InputError(f"The vault has no secret {name!r}. {suggestion(name, values)}")
            self._encrypt(values)

    def _decrypt(self) -> dict[str, str]:
        from cryptography.fernet import Fernet, InvalidToken

        try:
            stored = json.loads(self._path.read_bytes())
            if stored["format"] > FORMAT:
                raise MaestroError(f"{self._path} is from a newer jupyter-maestro. Upgrade the package.")
            self.key_place = stored["key"]
            self._key = self._key_path.read_bytes() if self.key_place == "file" else self._from_keyring()
            return dict(json.loads(Fernet(self._key).decrypt(stored["secrets"])))
        except (OSError, ValueError, KeyError, InvalidToken) as error:
            raise MaestroError(
                f"The vault {self._path} cannot be opened: {str(error) or 'its key does not fit'}. Nothing runs "
                "without it, since its secrets could not be kept out of the record. Restore it, or move it away."
            ) from None

    def _from_keyring(self) -> bytes:
        import keyring.errors

        try:
            key = keyring.get_password(_SERVICE, str(self._path))
        except keyring.errors.KeyringError:
            key = None
        if not key:
            raise ValueError("its key is in the system's keyring, which is locked or out of reach")
        return key.encode()

    def _encrypt(self, values: dict[str, str]) -> None:
        from cryptography.fernet import Fernet

        if not self._path.exists():
            self._key = Fernet.generate_key()
            self.key_place = self._keep_key()
        secrets = Fernet(self._key).encrypt(dump(values)).decode()
        with whole_file(self._path, 0o600) as file:
            file.write(dump({"format": FORMAT, "key": self.key_place, "secrets": secrets}))

    def _keep_key(self) -> KeyPlace:
        import keyring.errors

        try:
            keyring.set_password(_SERVICE, str(self._path), self._key.decode())
            if keyring.get_password(_SERVICE, str(self._path)):
                return "keyring"
        except keyring.errors.KeyringError:
            pass
        with whole_file(self._key_path, 0o600) as file:
            file.write(self._key)
        return "file"
