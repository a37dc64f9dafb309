// The details of a node.

import { colourOf } from './colours.js';
import { h } from './dom.js';
import { amount, compareNames, counted, number, qualified } from './format.js';
import { podButton } from './problems.js';

export const caption = 'Node';
export const waiting = 'Reading…';
export const title = (subject) => subject.name;
export const overlay = ({ node }) => (name) => (name === node.name ? { class: 'chosen' } : undefined);

export function view({ node, selector, resources, pods, total }, { legend, actions }) {
  const tags = (heading, texts) => texts.length > 0 && [h('h3', {}, heading), h('div', { class: 'chips' }, texts.map((text) => h('code', {}, text)))];
  const sorted = pods.toSorted((a, b) => b.matched - a.matched || compareNames(qualified(a), qualified(b)));
  return [
    node.status?.lost && h('p', { class: 'verdict bad' }, 'Lost: it missed its heartbeats, and takes no pods.'),
    node.cordoned && h('p', { class: 'verdict warn' }, 'Cordoned: its pods stay, and it takes no more.'),
    resources.map((resource) => meter(resource, Object.hasOwn(node.capacity, resource.name) ? node.capacity[resource.name] : '')),
    resources.length === 0 && h('p', { class: 'quiet' }, 'It declares no capacity, so the map fills it by its number of pods.'),
    tags('Labels', Object.entries(node.labels).map(([key, value]) => `${key}=${value}`)),
    tags('Taints', node.taints.map(({ key, value, effect }) => `${key}${value && `=${value}`}:${effect}`)),
    h('h3', {}, total > pods.length ? `${number(pods.length)} of ${counted(total, 'pod')}` : counted(total, 'pod')),
    h('div', { key: 'pods', class: 'chips' },
      sorted.map((pod) => podButton(pod, actions, h('i', { class: 'swatch', '--colour': colourOf(pod.family, legend) })))),
    h('button', { key: 'fail', class: 'action', onclick: () => actions.openFailure(selector, `node ${node.name}`) }, 'What if this node fails?'),
  ];
}

function meter({ name, used, capacity }, declared) {
  const inBytes = declared.endsWith('i') || name === 'memory' || name.endsWith('storage');
  return h('div', { class: used > capacity ? 'meter bad' : 'meter' },
    h('span', {}, name),
    h('span', {}, `${amount(used, inBytes)} of ${amount(capacity, inBytes)}`),
    h('i', { '--share': `${used > 0 ? Math.min(100, (100 * used) / capacity) : 0}%` }));
}
