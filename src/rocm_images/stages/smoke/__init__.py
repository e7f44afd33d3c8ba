"""Prompts inside an image, or at a running server, and judges the answers."""

from rocm_images.stages.smoke.host import why_untestable
from rocm_images.stages.smoke.image import smoke_staged
from rocm_images.stages.smoke.scenarios import load_scenarios

__all__ = ["load_scenarios", "smoke_staged", "why_untestable"]
