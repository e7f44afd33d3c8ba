"""Takes the README's picture of a site that `rocm-images catalog` wrote. Needs chromium on PATH."""

import argparse
import importlib
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("--output", type=Path, default=CHECKOUT / "docs" / "catalog.png")
    parser.add_argument("--width", type=int, default=1040)
    parser.add_argument("--gpu", default="", help="the target to select, such as gfx1100 or cpu")
    parser.add_argument("--details", action="store_true", help="unfold the first image's results")
    args = parser.parse_args()
    if not (index := args.site.resolve() / "index.html").is_file():
        parser.error(f"{index} does not exist; write it with `rocm-images catalog`")
    sys.path.insert(0, str(CHECKOUT / "tests"))
    with importlib.import_module("support.browser").chromium() as browser:
        page = browser.new_page(viewport={"width": args.width, "height": 400})
        page.goto(f"{index.as_uri()}#{args.gpu}")
        if args.details:
            page.locator("summary:visible").first.click()
        page.screenshot(path=args.output, full_page=True)
    print(args.output)


if __name__ == "__main__":
    main()
