// Long lists start short, and grow when the user asks.

import { h } from './dom.js';
import { number } from './format.js';

const most = 5000; // as many rows as the server gives
const lengths = new Map();

/** Returns how many rows of a list to show. Its key starts with the id of its section. */
export const lengthOf = (key, initial) => lengths.get(key) ?? initial;

export function forgetLengths(section) {
  for (const key of lengths.keys()) if (key.startsWith(section)) lengths.delete(key);
}

/** Returns a button for more of a list of `total` rows, if there are more to be had. */
export function moreButton(key, initial, total, redraw) {
  const length = lengthOf(key, initial);
  if (total <= length) return undefined;
  if (length >= most) return h('p', { key: `more ${key}`, class: 'quiet more' }, `${number(total - length)} more. Search to narrow them down.`);
  const grow = () => {
    lengths.set(key, Math.min(length * 5, most));
    redraw();
  };
  return h('button', { key: `more ${key}`, class: 'link more', onclick: grow }, `Show more of ${number(total)}`);
}
