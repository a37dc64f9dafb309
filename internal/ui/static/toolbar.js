// What stands above the map: its colours and its levels.

import { colourOf } from './colours.js';
import { h } from './dom.js';
import { compareNames, number, qualified } from './format.js';

const maxLevels = 4;

export function levelsView(map, actions) {
  if (!map) return [];
  const keys = [...new Set([...map.keys, ...map.by])].sort(compareNames);
  if (keys.length === 0) return map.root.nodes > 0 && h('span', {}, 'Label nodes with a zone or rack to divide them');
  const levels = map.by.length < Math.min(maxLevels, keys.length) ? [...map.by, ''] : map.by;
  return [h('span', {}, 'Divide by'), levels.map((chosen, i) =>
    h('select', {
      'aria-label': `Level ${i + 1}`,
      class: !chosen && 'unused',
      onchange: ({ target }) => actions.go({ by: levels.with(i, target.value).filter(Boolean).join(',') }),
    },
    h('option', { key: 'none', value: '', selected: !chosen }, chosen ? '(none)' : 'add…'),
    keys.filter((key) => key === chosen || !map.by.includes(key))
      .map((key) => h('option', { key: `label ${key}`, value: key, selected: key === chosen }, key))))];
}

export function legendView(map, actions) {
  if (!map) return [];
  const selector = map.search;
  const others = map.legend.reduce((rest, entry) => rest - entry.pods, map.root.matched);
  const swatch = (family) => h('i', { class: 'swatch', '--colour': colourOf(family, map.legend) });
  return [
    map.legend.map((entry) =>
      h('button', {
        key: entry.selector,
        class: 'chip',
        'aria-pressed': String(entry.selector === selector),
        onclick: () => actions.select(entry.selector === selector ? '' : entry.selector),
      }, swatch(entry.selector), h('span', {}, qualified(entry)), h('small', {}, number(entry.pods)),
      entry.lost > 0 && h('span', { class: 'bad' }, `${number(entry.lost)} lost`))),
    others > 0 && h('span', { key: 'others', class: 'chip' }, swatch(), map.legend.length > 0 ? 'others' : 'pods', h('small', {}, number(others))),
  ];
}
