"""The console, as an operator uses it."""

import re

from conftest import READER, Cluster, press, shoot, sign_in, wait_until
from playwright.sync_api import Page, expect

COUNTS = """SET 'execution.checkpointing.interval' = '500ms';
CREATE TABLE orders (id BIGINT, placed_at AS CURRENT_TIMESTAMP, WATERMARK FOR placed_at AS placed_at)
WITH ('connector' = 'datagen', 'rows-per-second' = '5000', 'scan.parallelism' = '1',
      'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '999999999');
CREATE TABLE revenue (shop BIGINT, orders BIGINT) WITH ('connector' = 'blackhole');

INSERT INTO revenue
SELECT MOD(id, 500) AS shop, COUNT(*) AS orders
FROM orders
GROUP BY MOD(id, 500);
"""
MARKUP = """<img src=x onerror="document.title='broken'"></textarea></title><b id=injected>&amp;"""


def with_a_total(script: str) -> str:
    return script.replace("orders BIGINT)", "orders BIGINT, total BIGINT)").replace("AS orders", "AS orders, SUM(id)")


def test_a_job_is_created_rescaled_rolled_back_stopped_edited_checked_and_resumed(page: Page, cluster: Cluster) -> None:
    sign_in(page)
    expect(page.get_by_text("Nothing is deployed yet")).to_be_visible()
    shoot(page, "empty")
    press(page, "New deployment")
    press(page, "Show plan")
    expect(page.locator("#result")).to_contain_text("GroupAggregate")
    editor = page.get_by_label("Flink SQL")
    editor.fill(COUNTS.replace("FROM orders", "FROM ordres"))
    page.keyboard.press("Control+Enter")
    expect(page.locator("#fault")).to_contain_text("did you mean 'orders'?")
    expect(page.locator(".gutter .fault")).to_have_text("9")
    shoot(page, "new-fault")
    # The faulty word is selected, so typing replaces it.
    page.keyboard.type("orders")
    press(page, "Preview")
    expect(page.locator("#result th")).to_have_text(["op", "shop", "orders"])
    expect(page.locator("#result tbody tr")).to_have_count(50)
    shoot(page, "new-preview")
    page.get_by_label("Name").fill("revenue")
    press(page, "Deploy")
    expect(page.locator("#state")).to_have_text("RUNNING")
    expect(page.locator(".graph")).to_contain_text(re.compile(r"[1-9][.\d]*k rows/s"))
    expect(page.locator(".chart polyline")).to_have_count(3)

    press(page, "Configuration")
    expect(page.get_by_role("button", name="Dynamic update")).to_be_disabled()
    press(page, "Edit")
    page.get_by_label("Parallelism").fill("many")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("'many' is not a whole number")
    page.get_by_label("Parallelism").fill("1")
    others = page.get_by_label("Other parameters")
    others.fill(others.input_value() + "state.migration.rate: 1m")
    shoot(page, "configuration-edit")
    press(page, "Save")
    expect(page.locator("#obstacle")).to_contain_text("None of the saved changes is dynamic")
    press(page, "Edit")
    page.get_by_label("Parallelism").fill("3")
    press(page, "Save")
    shoot(page, "configuration-saved")
    assert cluster.thalweg("status", "revenue")["parallelism"] == 1
    press(page, "Dynamic update")
    expect(page.locator("#applied")).to_contain_text("parallelism.default: 1 → 3")
    expect(page.locator("#deferred")).to_contain_text("state.migration.rate")
    expect(page.locator("#fixed")).to_contain_text("its table sets scan.parallelism")
    shoot(page, "update")
    press(page, "Update now")
    expect(page.locator("#parallelism")).to_have_text("3")
    pause_ms = cluster.thalweg("history", "revenue")[-1]["pause_ms"]
    expect(page.locator("#pause")).to_have_text(f"Paused for {pause_ms:.2f} ms")
    shoot(page, "configuration-updated")
    press(page, "Roll back")
    expect(page.locator("#parallelism")).to_have_text("1")
    press(page, "Overview")
    expect(page.locator(".chart").first.locator(".mark")).to_have_count(2)
    shoot(page, "overview")

    press(page, "Stop")
    press(page, "Confirm")
    expect(page.locator("#state")).to_have_text("STOPPED")
    stopped = cluster.thalweg("status", "revenue")
    assert (stopped["restarts"], stopped["pending_restart"]) == (0, {})
    press(page, "Checkpoints")
    expect(page.get_by_role("rowheader", name="Savepoint")).to_be_visible()
    shoot(page, "checkpoints")
    press(page, "SQL")
    press(page, "Edit")
    editor.fill(with_a_total(editor.input_value()))
    press(page, "Save")
    shoot(page, "sql")
    press(page, "Start with the saved SQL…")
    press(page, "Check state compatibility")
    expect(page.locator("#verdict")).to_contain_text("Partially compatible")
    expect(page.locator("#verdict code")).to_contain_text(["total"])
    expect(page.locator(".added").last).to_contain_text("SUM(id)")
    shoot(page, "start")
    page.get_by_label("Go on although").check()
    press(page, "Start")
    expect(page.locator("#state")).to_have_text("RUNNING")
    assert cluster.thalweg("script", "revenue")["script"] == with_a_total(COUNTS)
    assert cluster.thalweg("draft", "revenue") == {"settings": {}, "script": None}
    press(page, "Events")
    expect(page.get_by_text(re.compile(r"running from checkpoint [1-9]"))).to_be_visible()
    shoot(page, "events")
    page.get_by_role("link", name="Deployments").click()
    press(page, "Light or dark")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("tbody tr")).to_have_count(1)
    shoot(page, "deployments-dark")


def test_markup_in_a_name_in_sql_in_a_row_and_in_an_error_stays_text(page: Page, cluster: Cluster) -> None:
    def shows_it_as_text(selector: str) -> None:
        expect(page.locator(selector).first).to_contain_text("<img src=x onerror=")
        expect(page.locator("#injected, main img")).to_have_count(0)

    literal = "'" + MARKUP.replace("'", "''") + "'"
    sign_in(page, path="/new")
    editor = page.get_by_label("Flink SQL")
    editor.fill(f"SELECT {literal} AS `{MARKUP}`")
    press(page, "Preview")
    expect(page.locator("#result tbody td").last).to_have_text(MARKUP)
    shows_it_as_text("#result thead")
    editor.fill(f"SELECT `{MARKUP}`")
    press(page, "Show plan")
    shows_it_as_text("#fault")
    expect(editor).to_have_value(f"SELECT `{MARKUP}`")

    table = f"CREATE TABLE `{MARKUP}` (n INT) WITH ('connector' = 'blackhole');"
    editor.fill(f"{table} INSERT INTO `{MARKUP}` SELECT CAST(s AS INT) FROM (VALUES ({literal}), ('1')) v (s)")
    page.get_by_label("Name").fill(MARKUP)
    press(page, "Deploy")
    expect(page.locator("#state")).to_have_text("FAILED")
    expect(page).to_have_title(f"{MARKUP} · Thalweg")
    for selector in ["h1", "[data-live=head] .banner", ".graph", ".reasons"]:
        shows_it_as_text(selector)
    shoot(page, "failed")
    for tab, selector in [("Events", "pre.banner"), ("SQL", "#deployed"), ("Deployments", "tbody")]:
        press(page, tab)
        shows_it_as_text(selector)
    page.goto("/deployment?name=<img src=x onerror=1>")
    shows_it_as_text(".empty")
    shoot(page, "not-found")


def test_roles_are_respected_secrets_masked_and_other_sites_refused(page: Page, cluster: Cluster) -> None:
    unused = "CREATE TABLE db (n INT) WITH ('connector' = 'jdbc', 'password' = 'hunter2');\n"
    cluster.submit("revenue", unused + COUNTS)
    sign_in(page, "wrong", "/deployment/sql?name=revenue")
    expect(page.get_by_role("alert")).to_contain_text("not one of this cluster's tokens")
    shoot(page, "sign-in")
    sign_in(page, READER, "/deployment/sql?name=revenue")
    expect(page.locator("#deployed")).to_contain_text("'password' = '******'")
    expect(page.locator("main button, main .button")).to_have_count(0)
    assert page.request.post("/deployment?name=revenue", form={"action": "cancel"}).status == 403
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.request.get("/jobs").status == 401

    sign_in(page, path="/sign-in?next=//other.test")
    expect(page).to_have_url(f"{cluster.url}/")
    # Another port of the same host is the same site to cookies, so only the check of the origin stops this.
    other = next(f"http://{http}" for http in cluster.http.values() if http not in cluster.url)
    target = f"{cluster.url}/deployment?name=revenue"
    form = f"<form method=post action='{target}'><button name=action value=cancel>Go</button>"
    page.route(f"{other}/trap", lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(f"{other}/trap")
    press(page, "Go")
    expect(page.get_by_text("a page of another site may change nothing here")).to_be_visible()
    assert page.request.get("/", headers={"Host": "other.test"}).status == 403

    page.goto("/deployment/sql?name=revenue&edit=true")
    editor = page.get_by_label("Flink SQL")
    editor.fill(editor.input_value().replace("FROM orders", "FROM orders -- all of them"))
    press(page, "Save")
    press(page, "Check and upgrade…")
    expect(page.locator("#verdict")).to_contain_text("Fully compatible")
    assert "hunter2" not in page.content()
    press(page, "Upgrade")
    expect(page.locator("#pause")).to_be_visible()
    cluster.thalweg("cluster", "backup", "backup")
    assert "******" not in (cluster.folder / "backup").read_text()
    assert cluster.thalweg("status", "revenue")["state"] == "RUNNING"


def test_a_taskmanager_is_drained_and_the_page_outlives_its_leader(page: Page, cluster: Cluster) -> None:
    cluster.submit("revenue", COUNTS, "-p", "2")
    cluster.add_taskmanager("spare")
    before = cluster.thalweg("status", "revenue")["slots"][0]
    sign_in(page, path="/cluster")
    page.get_by_role("row", name=before).get_by_role("button", name="Drain").click()
    shoot(page, "confirmation")
    press(page, "Confirm")
    expect(page.get_by_role("row", name=before)).to_contain_text("DRAINING")
    wait_until(lambda: before not in cluster.thalweg("status", "revenue")["slots"])
    leader = cluster.thalweg("cluster")["leader"]
    cluster.daemons[leader].kill()
    expect(page.get_by_role("row", name=leader)).to_contain_text("MISSING")
    expect(page.get_by_role("row", name=cluster.thalweg("cluster")["leader"])).to_contain_text("LEADER")
    shoot(page, "cluster")
    assert cluster.thalweg("status", "revenue")["restarts"] == 0

    cluster.daemons[next(it for it, http in cluster.http.items() if it != leader and http not in cluster.url)].kill()
    expect(page.locator("#offline")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="The cluster has no leader")).to_be_visible()
    shoot(page, "no-leader")
