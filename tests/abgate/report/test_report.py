import pytest

from tests import shop


@pytest.mark.parametrize("width", [375, 1200])
def test_the_report_in_a_browser(work, browser, width):
    odd = "<script>document.title='run'</script><img src=//x.invalid/a>"
    candidates = {odd: {"policy": shop.BETTER}, "bad": {"policy": shop.policy([2.0])}}
    decision = work.decide(name=odd, candidates=candidates)
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{decision['report']}")

    assert len(requests) == 1 and page.locator("script, img").count() == 0
    top = page.locator("section").first.inner_text()
    assert odd in top and decision["candidates"][odd]["reasons"][0] in top
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    chart = page.get_by_label("Lift against the threshold")
    threshold, interval = (chart.locator("line").nth(n).bounding_box() for n in (1, 2))
    assert threshold["x"] < interval["x"]
    assert "clears nothing" in page.inner_text("main")
