"""Which model a name stands for."""

import logging

from antiphon.backends.base import BackendError, Model
from antiphon.backends.chat import ChatModel
from antiphon.backends.constrained import ConstrainedModel
from antiphon.backends.embedded import DEFAULT_MODEL, EmbeddedModel
from antiphon.backends.endpoint import Endpoint
from antiphon.config import EMBEDDED, Config, secret
from antiphon.wire.errors import ApiError

_log = logging.getLogger(__name__)


class Catalog:
    """Owns the connections to backends and the embedded models. Raises `ConfigError` for a missing key."""

    def __init__(self, config: Config) -> None:
        self._config = config
        keys = {
            name: secret(backend.api_key_env, f"'backends.{name}.api_key_env'")
            for name, backend in config.backends.items()
            if backend.api_key_env
        }
        self.endpoints = {
            name: Endpoint(backend, keys.get(name)) for name, backend in config.backends.items()
        }
        self._embedded: dict[str, EmbeddedModel] = {}
        self._aliases = {
            alias: self._build(model.backend or config.default_backend, model.name, model.profile, alias)
            for alias, model in config.models.items()
        }
        self._stand_in = self._aliases.get(config.model or "")
        if self._stand_in is None and (config.model or config.default_backend == EMBEDDED):
            self._stand_in = self._build(config.default_backend, config.model)

    def _build(
        self, backend: str | None, name: str | None, profile: str | None = None, alias: str = ""
    ) -> Model:
        assert backend is not None
        model: Model
        if backend == EMBEDDED:
            name = name or DEFAULT_MODEL
            if name not in self._embedded:
                self._embedded[name] = EmbeddedModel(name, self._config.embedded)
            model = self._embedded[name]
        else:
            quirks = self._config.profile(profile or self._config.backends[backend].profile)
            model = ChatModel(self.endpoints[backend], name or alias, quirks)
        return ConstrainedModel(model) if model.profile.tool_mode == "constrained" else model

    async def resolve(self, name: str | None) -> Model:
        """Raises `ApiError`."""
        if model := self._aliases.get(name or "", self._stand_in):
            return model
        if not name:
            names = await self.names()
            if len(names) == 1:
                return await self.resolve(names[0])
            raise ApiError(
                f"No model was named. Choose one of: {', '.join(names[:20]) or '(none is listed)'}.",
                param="model",
                code="missing_required_parameter",
            )
        if self._config.default_backend is None:
            raise ApiError(
                f"The model {name[:200]!r} does not exist. Models: {', '.join(self._aliases) or 'none'}.",
                param="model",
                code="model_not_found",
                status=404,
            )
        return self._build(self._config.default_backend, name)

    async def names(self) -> list[str]:
        """The names that clients can use. Raises `BackendError` if a backend's are all there would be."""
        names = list(self._aliases)
        if self._stand_in:
            names.append(self._stand_in.name)
        elif backend := self._config.default_backend:
            try:
                names += (listed.id for listed in await self.endpoints[backend].models())
            except BackendError as error:
                if not names:
                    raise
                _log.warning("%s", error.message)
        return list(dict.fromkeys(names))

    async def warm_up(self) -> None:
        """Fetch and start the embedded models. Raises `BackendError`."""
        for model in self._embedded.values():
            await model.start()

    async def close(self) -> None:
        for endpoint in self.endpoints.values():
            await endpoint.close()
        for model in self._embedded.values():
            await model.close()
