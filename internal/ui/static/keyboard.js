// The map is one stop for Tab, however many nodes it has. Other keys move within it,
// and among what the box has found.

let stop;

function moveStop(button) {
  if (stop) stop.tabIndex = -1;
  stop = button;
  if (stop) stop.tabIndex = 0;
}

/** Finds another stop if an update has removed the last one. */
export function keepTabStop(map) {
  if (!stop?.isConnected) moveStop(map.querySelector('button'));
}

export function steerMap(map) {
  map.addEventListener('focusin', ({ target }) => target !== map && moveStop(target));
  map.addEventListener('keydown', (event) => {
    const move = moves[event.key];
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const buttons = [...map.querySelectorAll('button')];
    const i = buttons.indexOf(event.target);
    (i < 0 ? buttons[0] : move(buttons, i))?.focus();
  });
}

/** Lets the arrow keys go from the box through the links in some containers, and back. */
export function steerLinks(box, containers) {
  const steps = { ArrowDown: 1, ArrowUp: -1, ArrowRight: 1, ArrowLeft: -1 };
  for (const element of [box, ...containers]) {
    element.addEventListener('keydown', (event) => {
      if (!steps[event.key] || (element === box && event.key !== 'ArrowDown') || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      const stops = [box, ...containers.flatMap((container) => [...container.querySelectorAll('a')])];
      stops[stops.indexOf(event.target) + steps[event.key]]?.focus();
    });
  }
}

const isHeading = (button) => button.matches('.heading');

const moves = {
  ArrowLeft: (buttons, i) => buttons[i - 1],
  ArrowRight: (buttons, i) => buttons[i + 1],
  ArrowUp: (buttons, i) => nearest(buttons, buttons[i], (from, to) => from.top - to.bottom),
  ArrowDown: (buttons, i) => nearest(buttons, buttons[i], (from, to) => to.top - from.bottom),
  PageUp: (buttons, i) => buttons.slice(0, i).findLast(isHeading),
  PageDown: (buttons, i) => buttons.slice(i + 1).find(isHeading),
  Home: (buttons) => buttons[0],
  End: (buttons) => buttons.at(-1),
};

/** Returns the closest button on the side where `gap` is not negative, preferring the same column. */
function nearest(buttons, start, gap) {
  const from = start.getBoundingClientRect();
  let best;
  let least = Infinity;
  for (const button of buttons) {
    const to = button.getBoundingClientRect();
    const aside = Math.max(0, to.left - from.right + 1, from.left - to.right + 1);
    const distance = gap(from, to) + 10 * aside;
    if (gap(from, to) > -1 && distance < least) [best, least] = [button, distance];
  }
  return best;
}
