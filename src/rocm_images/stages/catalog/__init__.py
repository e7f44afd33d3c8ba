"""A static site and a JSON index of what is published."""

from rocm_images.stages.catalog.index import build_index
from rocm_images.stages.catalog.site import check_folder, write_site

__all__ = ["build_index", "check_folder", "write_site"]
