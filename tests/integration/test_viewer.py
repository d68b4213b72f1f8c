import shutil
import subprocess

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from fakes import command, http_server, run_cli, vllm_like, write_lines

ATTACK = (
    "</div><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
)
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser.new_page()
        browser.close()


def test_run_is_read_and_followed_in_a_browser(page, project, smol, tmp_path):
    write_lines(
        project / "train.jsonl",
        [{"question": f"Q{n} {ATTACK}", "answer": str(n), "id": ATTACK} for n in range(60)],
    )

    def rollout(limit):
        with http_server(vllm_like(smol, f"{ATTACK} 東\nFinal Answer: 3")) as server:
            assert (
                run_cli(
                    "rollout",
                    project,
                    "--out",
                    tmp_path / "run",
                    "--server",
                    server,
                    "--limit",
                    limit,
                ).returncode
                == 0
            )

    rollout(5)
    addresses, complaints = [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    with subprocess.Popen(
        command("view", tmp_path / "run", "--port", 0), stdout=subprocess.PIPE, text=True
    ) as viewer:
        try:
            page.goto(url := viewer.stdout.readline().strip())
            rows = page.locator("td.question")
            expect(rows).to_have_count(5)
            rollout(60)
            expect(page.get_by_text("60 groups, page 1 of 2")).to_be_visible(timeout=15_000)
            page.get_by_role("link", name="Next").click()
            expect(rows).to_have_count(10)
            for _ in range(2):
                page.get_by_role("link", name="Reward").click()
            expect(rows.first).to_contain_text("Q3 </div><img")
            page.get_by_label("Groups to show").select_option("with signal")
            page.get_by_role("button").click()
            expect(rows).to_have_count(0)
            page.get_by_label("Groups to show").select_option("all")
            page.get_by_label("Search").fill("EXPECTED 42")
            page.keyboard.press("Enter")
            expect(rows).to_have_count(1)
            rows.get_by_role("link").click()
            expect(page.locator("article")).to_have_count(4)
            page.get_by_role("link", name="Episode 2").click()
            assert page.url == f"{url}group/42/2"
            expect(page.locator(".assistant")).to_contain_text(ATTACK)
            page.get_by_role("link", name="Tokens").click()
            sampled = page.locator(".card .sampled")
            assert (
                "".join(sampled.all_text_contents()).replace("·", "")
                == f"{ATTACK} 東↵\nFinal Answer: 3<|im_end|>"
            )
            assert "log-probability -0.500" in sampled.first.get_attribute("title")
            assert [
                requests.get(url + path, timeout=9).status_code
                for path in ("group/99", "group/0/9", "?sort=x", "run.json")
            ] == [404] * 4
            assert requests.get(url, headers={"Host": "example.org"}, timeout=9).status_code == 403
        finally:
            viewer.kill()
    assert complaints == []
    assert all(address.startswith(url) for address in addresses)
