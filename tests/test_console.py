"""The console, in headless Chromium."""

import asyncio
import shutil
import wave

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from antiphon.console.listing import PAGE
from antiphon.speech import vad
from tests.support.backend import WAIT_ALL, call, hang, spawn, until
from tests.support.client import LOOKUP, outputs, team, user
from tests.support.voice import SpeechServer, ToneVad, silence

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The console's tests need chromium on the PATH")
expect.set_options(timeout=15_000)


@pytest.fixture
async def page(tmp_path):
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    microphone.append(f"--use-file-for-fake-audio-capture={tmp_path}/microphone.wav%noloop")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=microphone)
        page = await browser.new_page()
        faults, page.hosts = [], set()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: page.hosts.add(request.url.split("/")[2]))
        yield page
        await browser.close()
    assert (faults, len(page.hosts)) == ([], 1)


@pytest.fixture
async def speech(monkeypatch):
    monkeypatch.setattr(vad, "Vad", ToneVad)
    async with SpeechServer().serving() as speech:
        yield speech


def record(folder, audio):
    """Make the file that the browser takes for a microphone."""
    with wave.open(str(folder / "microphone.wav"), "wb") as file:
        file.setparams((1, 2, 24_000, 0, "NONE", ""))
        file.writeframes(silence(1500) + audio + silence(5000))


async def enter(page, label, text):
    await page.get_by_label(label).fill(text)
    await page.keyboard.press("Enter")


async def start_task(page, client, task):
    await page.goto(client.url)
    await enter(page, "Task", task)


async def test_a_team_grows_and_a_childs_transcript_opens(page, client, backend):
    go = asyncio.Event()
    backend.script = {
        "root": [
            [spawn("a", "Count the apples."), until(go.is_set), spawn("b"), WAIT_ALL],
            "All **counted**.",
        ],
        "a": [["Seven", until(go.is_set), " apples."]],
        "b": ["None."],
    }
    await start_task(page, client, "Count the fruit.")
    agents, transcript = page.get_by_role("treeitem"), page.get_by_label("Transcript")
    await expect(agents).to_have_count(2)
    await agents.first.press("ArrowDown")
    await expect(transcript).to_contain_text("Count the apples.")
    await expect(transcript).to_contain_text("Writing… Seven")
    go.set()
    await expect(agents).to_contain_text(["done"] * 3)
    await agents.first.click()
    await expect(transcript.locator("strong")).to_have_text("counted")
    await expect(transcript).to_contain_text("Seven apples.")
    await page.get_by_role("link", name="Runs").click()
    await expect(page.get_by_role("cell")).to_contain_text(
        ["Count the fruit.", "completed", "scripted", "3", "60"]
    )


async def test_a_run_is_cancelled(page, client, backend):
    backend.script = {"root": [[spawn("a"), WAIT_ALL]], "a": [hang]}
    await start_task(page, client, "Never end.")
    await expect(page.get_by_role("treeitem")).to_contain_text(["waiting", "working"])
    await page.get_by_role("button", name="Cancel").click()
    await expect(page.get_by_role("treeitem")).to_contain_text(["stopped", "stopped"])
    await until(lambda: not backend.open)()


async def test_a_run_shows_across_its_continuations_behind_a_key(page, start, backend, monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEYS", "unused")
    backend.script = {"root": [call("lookup"), "Done."]}
    client = await start()
    paused = await client.team(tools=[LOOKUP])
    await client.team(outputs(paused), tools=[LOOKUP], previous_response_id=paused.id)
    await page.goto(f"{client.url}/#/run/{paused.id}")
    for key, shown in (("wrong", "not valid"), ("unused", "Done.")):
        await enter(page, "API key", key)
        await expect(page.get_by_role("main")).to_contain_text(shown)
    await page.locator("summary", has_text="Called lookup").press("Enter")
    await expect(page.get_by_text("found {}")).to_be_visible()


async def test_a_tenant_sees_only_its_own_runs(page, start, backend, monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEYS", "unused,other")
    backend.script = {"root": ["Private.", hang]}
    client = await start()
    stored, running = await client.create(), await client.create(background=True)
    await until(lambda: backend.open)()
    await page.goto(client.url)
    await enter(page, "API key", "other")
    await expect(page.get_by_text("No runs yet")).to_be_visible()
    await page.goto(f"{client.url}/#/run/{running.id}")
    await expect(page.get_by_text("No such run")).to_be_visible()

    async def status(path, key):
        async with aiohttp.request(
            "GET", f"{client.url}/console/api/{path}", headers={"api-key": key}
        ) as reply:
            return reply.status

    for run in (stored, running):
        assert [await status(f"runs/{run.id}", key) for key in ("unused", "other", "")] == [200, 404, 401]
    assert [await status(path, "") for path in ("runs", "setup")] == [401, 401]
    await page.get_by_role("button", name="Forget key").click()
    await expect(page.get_by_label("API key")).to_be_focused()


async def test_runs_are_paged_and_a_new_one_leaves_the_focus_alone(page, client, backend):
    backend.script = lambda _: "Done."
    for number in range(PAGE):
        await client.create(f"Task {number}.")
    await page.goto(client.url)
    links = page.get_by_role("table").get_by_role("link")
    await links.first.focus()
    await client.create("The newest.")
    await expect(links.first).to_have_text("The newest.")
    await expect(links.nth(1)).to_be_focused()
    await page.get_by_role("button", name="Older").click()
    await expect(links).to_have_text(["Task 0."])
    await page.get_by_role("button", name="Newer").click()
    await expect(links).to_have_count(PAGE)


async def test_a_large_team_is_walked_by_keyboard_in_a_narrow_window(page, client, backend):
    names = [f"worker_{number}" for number in range(199)]
    backend.script = {"root": [[*map(spawn, names), WAIT_ALL]]} | {name: [hang] for name in names}
    await client.create(background=True, **team())
    await page.set_viewport_size({"width": 360, "height": 640})
    await page.goto(client.url)
    await expect(page.locator("td").nth(3)).to_have_text("200")
    await page.get_by_role("link", name="Go.").press("Enter")
    agents = page.get_by_role("treeitem")
    await expect(agents).to_have_count(200)
    for key in ("Tab", "Tab", "End"):
        await page.keyboard.press(key)
    await expect(agents.last).to_be_in_viewport()
    await expect(agents.last).to_contain_text("queued")
    await expect(page.get_by_role("heading", name="/root/worker_198")).to_be_visible()
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 360


async def test_agents_that_finished_in_replayed_input_show_as_done(page, client, backend):
    backend.script = {"root": [[spawn("a"), WAIT_ALL], call("lookup"), "Done."], "a": ["A."]}
    paused = await client.team(tools=[LOOKUP], store=False)
    log = [user("Go."), *(item.to_dict() for item in paused.output), *outputs(paused)]
    response = await client.team(log, tools=[LOOKUP])
    await page.goto(f"{client.url}/#/run/{response.id}")
    await expect(page.get_by_role("treeitem")).to_contain_text(["done", "done"])


async def test_markdown_keeps_its_structure(page, client, backend):
    backend.script = lambda _: "1. one\n   - inner\n2. two\n\n---\n| a |\n|---|\n| `b` |\n```\n*c*\n```"
    await start_task(page, client, "Go.")
    for selector, text in {
        "ol > li > ul": "inner",
        "ol > li + li": "two",
        "hr + * td code": "b",
        "pre": "*c*",
    }.items():
        await expect(page.locator(f".is-said {selector}")).to_have_text(text)


async def test_hostile_markup_stays_inert(page, client, backend):
    hostile = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
    backend.script = lambda _: f"{hostile} [a](javascript:alert(1)) ![b](http://127.0.0.2:1/b.png)"
    await start_task(page, client, hostile)
    await expect(page.locator(".is-said")).to_contain_text(f"{hostile} [a](javascript:alert(1)) b")
    await expect(page.locator("main img, main script, main a[href^=javascript]")).to_have_count(0)
    assert await page.title() == "Antiphon"


async def test_a_voice_turn_from_the_microphone(page, start, backend, speech, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEYS", "unused")
    backend.script = lambda turn: (
        "Ten." if turn.body["model"] == "expert" else ["Let me see.", call("help", input="Q")]
    )
    record(tmp_path, speech.tone("The limit?", 600))
    client = await start(f'[agents.help]\nmodel = "expert"\n{speech.config}')
    await page.goto(f"{client.url}/#/talk")
    await enter(page, "API key", "unused")
    await expect(page.get_by_label("help")).to_be_checked()
    await page.get_by_role("button", name="Microphone").click()
    await expect(page.locator(".said p")).to_have_text(["The limit?", "Let me see.", "Ten."])
    await expect(page.locator(".timing span")).to_contain_text(["first reaction", "final answer"])
    async with page.expect_popup() as opening:
        await page.get_by_role("link", name="Open run").click()
    await expect((await opening.value).get_by_label("Transcript")).to_contain_text("Ten.")


async def test_speech_interrupts_the_reply_to_a_typed_turn(page, start, backend, speech, tmp_path):
    backend.script = {"root": ["Once upon a time. " * 60, "Stopped."]}
    record(tmp_path, speech.tone("Stop.", 600))
    client = await start(speech.config)
    await page.goto(f"{client.url}/#/talk")
    await expect(page.get_by_label("Front model")).to_have_value("scripted")
    await enter(page, "Message", "A story.")
    await expect(page.get_by_role("log")).to_contain_text("Once upon a time.")
    await page.get_by_role("button", name="Microphone").click()
    await expect(page.locator(".said")).to_contain_text(
        ["A story.", "interrupted after", "Stop.", "Stopped."]
    )
