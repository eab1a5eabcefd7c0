"""Django settings for `make studio`, loaded in Label Studio's environment.

Label Studio's /heidi-tips makes the server call GitHub, and has no switch of its own.
"""

# The base comes first because the full settings read it back while they load.
from core.settings.base import *  # noqa: F403
from django.http import HttpResponseNotFound
from label_studio.core.settings.label_studio import *  # noqa: F403

MIDDLEWARE.insert(0, f"{__name__}.without_tips")  # noqa: F405


def without_tips(respond):
    def middleware(request):
        is_tips = request.path.startswith("/heidi-tips")
        return HttpResponseNotFound("Switched off.") if is_tips else respond(request)

    return middleware
