"""What the pictures for Label Studio share with /label."""

from curate.web.drawing import CROP_REACH, LOOP_SECONDS
from db.store.frames import frames_between
from db.store.twins import twin_frames, twin_of

__all__ = ["CROP_REACH", "LOOP_SECONDS", "frames_between", "twin_frames", "twin_of"]
