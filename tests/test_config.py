"""The config file, and which model a name stands for."""

import openai
import pytest

from antiphon.config import ConfigError, load

GPU = '[backends.gpu]\nurl = "http://127.0.0.1:1/v1"\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[backends.gpu]\nurl = ", "is not valid TOML"),
        ('model =\u00a0"a"', "(at line 1, column 8). The character there is '\\xa0' (no-break space)."),
        ("# A model.\nmodel = \u201ca\u201d", "(left double quotation mark)"),
        ("[backends.gpu]", "'backends.gpu.url' is missing. Add it under [backends.gpu]."),
        ('[backends.gpu]\nurl = "localhost:8000"', "'backends.gpu.url' must be an http or https URL"),
        (GPU + "retrys = 1", "unknown key 'backends.gpu.retrys'. Did you mean 'retries'?"),
        (GPU + 'retries = "1"', "'backends.gpu.retries' has a wrong value. Expected int, got str."),
        (GPU + 'api = "Chat"', "'backends.gpu.api' cannot be 'Chat'. Did you mean 'chat'?"),
        (GPU + 'profile = "olama"', "Did you mean 'ollama'?"),
        (GPU + '[models.fast]\nbackend = "cpu"', "'models.fast.backend' names 'cpu', which is not defined"),
        (GPU + GPU.replace("gpu", "cpu") + "[models.fast]", "'models.fast.backend' is missing"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, text, complaint):
    path = tmp_path / "antiphon.toml"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError) as caught:
        load(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert complaint in str(caught.value)


def test_a_file_from_windows_reads_the_same(tmp_path):
    (tmp_path / "clean").write_text(GPU)
    (tmp_path / "windows").write_bytes(GPU.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(tmp_path / "windows") == load(tmp_path / "clean")


async def test_a_missing_key_stops_the_start(start):
    with pytest.raises(ConfigError, match=r"'backends\.test\.api_key_env' names an environment variable"):
        await start('api_key_env = "NO_SUCH_VARIABLE"')


@pytest.mark.parametrize(
    ("option", "asked", "ran"),
    [(None, "fast", "real"), (None, "other", "other"), ("mine", "other", "mine"), ("mine", "fast", "real")],
)
async def test_a_response_names_the_model_that_ran(start, backend, option, asked, ran):
    backend.script = {"root": ["Hi."]}
    client = await start('[models.fast]\nname = "real"', model=option)
    assert (await client.create(model=asked)).model == backend.turns[0].body["model"] == ran


async def test_an_unknown_name_has_nowhere_to_go_among_several_backends(start):
    client = await start(GPU + '[models.fast]\nbackend = "gpu"')
    with pytest.raises(openai.NotFoundError, match="Models: fast"):
        await client.create(model="other")
