// The small views that several panels share.

import { href } from './address.js';
import { colourOf } from './colours.js';
import { h } from './dom.js';
import { age, amount, compareNames, moment, number, qualified } from './format.js';

export const link = (key, changes, attributes, ...children) => h('a', { key, href: href(changes), ...attributes }, children);

export const nodeLink = (name, attributes) => link(`node ${name}`, { node: name }, attributes, h('span', {}, name));

export const groupLink = (group, attributes) => link(`group ${qualified(group)}`, { group: qualified(group) }, attributes, h('span', {}, qualified(group)));

export const podLink = (pod, attributes, before, after) =>
  link(`pod ${qualified(pod)}`, { pod: qualified(pod) }, attributes, before, h('span', {}, qualified(pod)), after);

const podTones = { ready: 'good', succeeded: 'good', lost: 'bad', failing: 'bad', failed: 'bad' };

/** Says what is known of a pod beyond its place: how its task is, and that it is to leave. */
export const podState = ({ state, newTask, leaving }) => [
  state && h('small', { class: podTones[state] ?? 'warn' }, state),
  newTask && h('small', { class: podTones[newTask] ?? 'warn' }, `new task ${newTask}`),
  leaving && h('small', { class: 'warn' }, 'leaving'),
];

export const podChip = (pod, legend) =>
  podLink(pod, { class: 'chip' }, legend && h('i', { class: 'swatch', '--colour': colourOf(pod.family, legend) }), podState(pod));

/** Returns what is wrong with a node, worst first. */
export const nodeTroubles = ({ lost, cordoned, draining, over }) =>
  [lost && 'lost', over && 'over capacity', draining ? 'draining' : cordoned && 'cordoned'].filter(Boolean);

export const verdict = (tone, ...text) => h('p', { class: `verdict ${tone}` }, text);

export const heading = (text) => h('h3', {}, text);

export const pill = (tone, text) => h('span', { class: `pill ${tone}` }, text);

/** Lists names and values, and leaves out those that are false or undefined. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== false && value !== undefined);
  return given.length > 0 && h('dl', {}, given.map(([name, value]) => h('div', { key: name }, h('dt', {}, name), h('dd', {}, value))));
}

/** Returns the facts of where a node, group or pod comes from. */
export const origin = ({ createTime, applySet } = {}) => [
  ['Age', createTime && `${age(createTime)}, since ${moment(createTime)}`],
  ['Apply set', applySet ? h('code', {}, applySet) : undefined],
];

const sorted = (pairs) => Object.entries(pairs ?? {}).sort(([a], [b]) => compareNames(a, b));

export const tags = (title, texts) => texts.length > 0 && [heading(title), h('div', { class: 'chips' }, texts.map((text) => h('code', {}, text)))];

export const pairTags = (title, pairs) => tags(title, sorted(pairs).map(([key, value]) => `${key}=${value}`));

export const annotations = (title, pairs) => sorted(pairs).length > 0 && [heading(title), h('div', { class: 'annotations' }, facts(sorted(pairs)))];

/** Draws the use of a capacity or a quota. */
export function meter({ name, used, capacity, declared }, label = name) {
  const inBytes = declared.endsWith('i') || name === 'memory' || name.endsWith('storage');
  return h('div', { class: used > capacity ? 'meter over' : 'meter' },
    h('span', {}, label),
    h('span', {}, `${amount(used, inBytes)} of ${amount(capacity, inBytes)}`),
    h('i', { '--share': `${used > 0 ? Math.min(100, (100 * used) / capacity) : 0}%` }));
}

/** Says that a feed's answer is out of date, and offers a new one. */
export function lagNote(feed) {
  if (!feed.lags) return undefined;
  if (feed.asking) return h('span', { key: 'checking', class: 'lag quiet' }, 'Checking…');
  return h('button', { key: 'check', class: 'lag link', title: 'The cluster has changed since this was checked', onclick: () => feed.insist() }, 'Check again');
}

/** Says why a feed has no answer, or only an old one. */
export const errorNote = (feed) => feed.error && h('p', { key: 'error', class: 'quiet' }, `Cannot check: ${feed.error}`);

/** Returns a section of the side column. `body` gets the feed's data once there is some. */
export const section = (feed, title, badge, body) => [
  h('h2', {}, title, badge, lagNote(feed)),
  errorNote(feed),
  !feed.error && !feed.data && h('p', { key: 'waiting', class: 'quiet' }, 'Checking…'),
  feed.data && h('div', { key: 'body' }, body(feed.data)),
];

export const paneHeader = (caption, title, close) =>
  h('header', {},
    h('div', {}, h('small', {}, caption), h('h2', {}, title)),
    h('button', { key: 'close', class: 'close', 'aria-label': 'Close', onclick: close }, '×'));

/** Names the command that lists the rows which were left out, if any were. */
export const leftOut = ({ rows, total }, command) =>
  total > rows.length && h('p', { key: 'left out', class: 'quiet more' }, `${number(total - rows.length)} more: `, h('code', {}, command));
