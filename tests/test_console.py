"""The console, in headless Chromium."""

import asyncio
import shutil
import wave

import pytest
from playwright.async_api import async_playwright, expect

from antiphon.speech import vad
from tests.support.backend import WAIT_ALL, call, hang, spawn, until
from tests.support.client import LOOKUP, outputs
from tests.support.voice import SpeechServer, ToneVad, silence

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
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


async def start_task(page, client, task):
    await page.goto(client.url)
    await page.get_by_label("Task").fill(task)
    await page.keyboard.press("Enter")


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
    await expect(page.get_by_role("row").last).to_contain_text("Count the fruit.completedscripted360")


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
        await page.get_by_label("API key").fill(key)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("main")).to_contain_text(shown)
    await expect(page.get_by_label("Transcript")).to_contain_text("Result of lookupfound")


async def test_hostile_markup_stays_inert(page, client, backend):
    hostile = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
    backend.script = lambda _: f"{hostile} [a](javascript:alert(1)) ![b](http://127.0.0.2:1/b.png)"
    await start_task(page, client, hostile)
    await expect(page.locator(".is-said")).to_contain_text(f"{hostile} [a](javascript:alert(1)) b")
    await expect(page.locator("main img, main script, main a[href^=javascript]")).to_have_count(0)
    assert await page.title() == "Antiphon"


async def test_a_voice_turn_from_the_microphone(page, start, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(vad, "Vad", ToneVad)
    backend.script = lambda turn: (
        "Ten." if turn.body["model"] == "expert" else ["Let me see.", call("help", input="Q")]
    )
    async with SpeechServer().serving() as speech:
        with wave.open(str(tmp_path / "microphone.wav"), "wb") as file:
            file.setparams((1, 2, 24_000, 0, "NONE", ""))
            file.writeframes(silence(1500) + speech.tone("The limit?", 600) + silence(5000))
        client = await start(f'[agents.help]\nmodel = "expert"\n{speech.config}')
        await page.goto(f"{client.url}/#/talk")
        await expect(page.get_by_label("help")).to_be_checked()
        await page.get_by_role("button", name="Microphone").click()
        await expect(page.locator(".said p")).to_have_text(["The limit?", "Let me see.", "Ten."])
        await expect(page.locator(".timing span")).to_contain_text(["first reaction", "final answer"])
        await page.goto(client.url + await page.get_by_role("link", name="Open run").get_attribute("href"))
        await expect(page.get_by_label("Transcript")).to_contain_text("Ten.")
