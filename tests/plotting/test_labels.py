"""Labels in other scripts, very long ones and hostile ones."""

from xml.etree import ElementTree

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from locogym_plots import canvas, fonts
from locogym_plots.lettering import plot_names
from matplotlib import font_manager
from sample_content import page_rows, report

# matplotlib warns of each glyph that it cannot draw.
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def no_installed_fonts(monkeypatch):
    bundled = [font for font in font_manager.fontManager.ttflist if font.name == fonts.BUNDLED]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    forget_fonts()
    yield
    forget_fonts()


def forget_fonts():
    fonts.family_with.cache_clear()
    fonts._installed.cache_clear()


def install_font(path, characters):
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0))
    pen.lineTo((500, 800))
    pen.lineTo((900, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "wedge"], pen.glyph())
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(char): "wedge" for char in characters})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 100)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Wedges", "styleName": "Regular", "psName": "Wedges"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    font_manager.fontManager.addfont(path)


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_without_a_font_the_svg_has_the_text_and_the_page_explains_the_stand_in(database):
    labels = ["模型:H=10", "方法", "模</text><script>&$\\bad{$型", "⟨name 1⟩"]
    for label in labels:
        database.add_run(label)
    out = report(database)
    assert svg_texts(out / "loss-steps.svg").count("⟨name 1⟩") == 1
    assert set(labels) <= set(svg_texts(out / "loss-steps.svg"))
    rows = page_rows(out)
    assert ["⟨name 1⟩:H=10", "模型:H=10"] in rows and ["⟨name 2⟩", "方法"] in rows


def test_an_installed_font_draws_what_it_can(database, tmp_path, caplog):
    install_font(tmp_path / "wedges.ttf", "模型")
    database.add_run("模型")
    database.add_run("方法")
    out = report(database)
    assert not caplog.records
    assert b"Wedges" in (out / "loss-steps.pdf").read_bytes()
    assert {"模型", "方法"} <= set(svg_texts(out / "loss-steps.svg"))
    assert [row for row in page_rows(out) if "⟨" in "".join(row)] == [["⟨name 1⟩", "方法"]]


def test_shortened_names_stay_apart_within_a_figure_and_across_figures():
    filler = "x" * 200
    names = [f"{filler}{a}{filler}{b}{filler}" for a in ("A", "B") for b in ("C", "D")] + ["\x1b", "\\x1b"]
    with canvas.theme():
        together = plot_names(names, 44)
        singly = [plot_names([name], 44)[0] for name in names]
        assert plot_names(names, 44) == together
    assert len(set(together)) == len(set(singly)) == 6
    assert "A" in together[0] and "B" in together[2]
    assert max(map(len, together + singly)) <= 47


def test_a_very_long_label_is_short_in_its_row_and_whole_in_the_key(database):
    labels = [f"{'x' * 400}{middle}{'x' * 399}" for middle in "AB"]
    for label in labels:
        database.add_run(label)
    out = report(database)
    rows = page_rows(out)
    first, second = (row[1] for row in rows if "finished" in row)
    assert "A" in first and "B" in second and len(first) <= 64
    assert [row[-1] for row in rows if len(row) == 2 and "…" in row[0]] == labels
    page = (out / "index.html").read_text()
    assert page.count('<td class="text long"') >= 4 and "overflow-wrap: anywhere" in page
