"""Which model a name stands for."""

import logging

from antiphon.backends.anthropic import AnthropicModel
from antiphon.backends.base import BackendError, Model
from antiphon.backends.chat import ChatModel
from antiphon.backends.constrained import ConstrainedModel
from antiphon.backends.embedded import DEFAULT_MODEL, EmbeddedModel
from antiphon.backends.endpoint import Endpoint
from antiphon.backends.remote import RemoteModel
from antiphon.backends.responses import ResponsesModel
from antiphon.config import EMBEDDED, Alias, Backend, Config, secret
from antiphon.wire.errors import ApiError

_log = logging.getLogger(__name__)
_APIS: dict[str, type[RemoteModel]] = {
    "chat": ChatModel,
    "responses": ResponsesModel,
    "anthropic": AnthropicModel,
}
_PLAIN = Alias()


class Catalog:
    """Owns the connections to backends and the embedded models. Raises `ConfigError` for a missing key."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._backends = {f"backends.{name}": backend for name, backend in config.backends.items()}
        hosted = {name: agent for name, agent in config.agents.items() if agent.url}
        for name, agent in hosted.items():
            self._backends[f"agents.{name}"] = Backend(agent.url or "", "responses", agent.api_key_env)
        keys = {
            table: secret(backend.api_key_env, f"'{table}.api_key_env'")
            for table, backend in self._backends.items()
            if backend.api_key_env
        }
        self.endpoints = {
            table: Endpoint(backend, keys.get(table)) for table, backend in self._backends.items()
        }
        """By the name of their table in the config."""
        self._embedded: dict[str, EmbeddedModel] = {}
        self._aliases = {
            alias: self._build(model.backend or config.default_backend, model.name, model, alias)
            for alias, model in config.models.items()
        } | {name: self._remote(f"agents.{name}", agent.model or name) for name, agent in hosted.items()}
        self._stand_in = self._aliases.get(config.model or "")
        if self._stand_in is None and (config.model or config.default_backend == EMBEDDED):
            self._stand_in = self._build(config.default_backend, config.model)

    def _build(self, backend: str | None, name: str | None, own: Alias = _PLAIN, alias: str = "") -> Model:
        if backend != EMBEDDED:
            return self._remote(f"backends.{backend}", name or alias, own)
        name = name or DEFAULT_MODEL
        if name not in self._embedded:
            self._embedded[name] = EmbeddedModel(name, self._config.embedded)
        return ConstrainedModel(self._embedded[name])

    def _remote(self, table: str, name: str, own: Alias = _PLAIN) -> Model:
        backend = self._backends[table]
        profile, window = (
            self._config.profile(backend, own.profile),
            own.context_window or backend.context_window,
        )
        model = _APIS[backend.api](self.endpoints[table], name, profile, window)
        return ConstrainedModel(model) if profile.tool_mode == "constrained" else model

    async def resolve(self, name: str | None) -> Model:
        """Raises `ApiError`."""
        if (agent := self._config.agents.get(name or "")) and not agent.url:
            name = agent.model
        if model := self._aliases.get(name or "", self._stand_in):
            return model
        if not name:
            names = [name for name in await self.names() if name not in self._config.agents]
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
        names = [*self._aliases, *self._config.agents]
        if self._stand_in:
            names.append(self._stand_in.name)
        elif backend := self._config.default_backend:
            try:
                names += (listed.id for listed in await self.endpoints[f"backends.{backend}"].models())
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
