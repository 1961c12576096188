"""Drawing a game. Renderers get a `View`, so they cannot show an unseen card."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium

from spider_gym.game import Game, View
from spider_gym.render import text
from spider_gym.support.checks import one_of, real_number
from spider_gym.support.extras import require

if TYPE_CHECKING:
    from PIL.Image import Image

    from spider_gym.render.window import Window

RENDER_MODES = ("ansi", "rgb_array", "human")
RENDER_FPS = 4
_MOST_IN_A_WINDOW = 9


def checked_mode(mode: str | None) -> str | None:
    # "rgb_array" asks for the extra only when it draws: SB3's make_vec_env sets that mode unasked.
    if mode == "human":
        require("render", "render_mode='human'")
    return None if mode is None else one_of("render_mode", mode, RENDER_MODES)


def to_image(table: Game | View, scale: float = 1.0) -> "Image":
    """Return what the player sees as a Pillow image. A notebook shows it, and `.save(path)` stores it."""
    if not isinstance(table, Game | View):
        raise ValueError(f"to_image takes a Game or a View, not {type(table).__name__}")
    require("render", "a picture")
    from PIL.Image import fromarray

    from spider_gym.render.picture import draw

    view = table.view() if isinstance(table, Game) else table
    return fromarray(draw(view, scale=real_number("scale", scale, 0.25, 4)))


class Renderer:
    """The implementation of an env's `render`. A copy of it has no window until it draws."""

    def __init__(self) -> None:
        self._window: Window | None = None

    def render(self, env: Any, game: Callable[[int], Game], indexes: Sequence[int]) -> list[Any]:
        """Return what `env.render_mode` gives for each of these games."""
        if env.render_mode == "ansi":
            return [text.draw(game(i).view()) for i in indexes]
        if env.render_mode == "rgb_array":
            require("render", "render_mode='rgb_array'")
            from spider_gym.render.picture import draw

            return [draw(game(i).view()) for i in indexes]
        if env.render_mode == "human":
            from spider_gym.render.window import Window

            views = [game(i).view() for i in range(min(getattr(env, "num_envs", 1), _MOST_IN_A_WINDOW))]
            self._window = self._window or Window(len(views))
            self._window.show(views, env.metadata["render_fps"])
        else:
            gymnasium.logger.warn(f"render() needs a render_mode: make the env with one of {RENDER_MODES}")
        return [None] * len(indexes)

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._window = None
