"""What a person could not read of a page in a browser."""

_CUT_OFF = """(selector) => [...document.querySelectorAll(selector)]
  .filter((one) => one.checkVisibility() && one.clientWidth > 0 && one.textContent.trim())
  .filter((one) => one.scrollWidth > one.clientWidth + 1
    || one.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
  .map((one) => `${one.tagName}: ${one.textContent.trim().slice(0, 60)}`)"""


def cut_off(page, selector):
    """The elements whose text is wider than they are, or that reach past the window's edge."""
    return page.evaluate(_CUT_OFF, selector)
