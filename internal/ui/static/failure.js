// What would happen if some nodes failed.

import { h } from './dom.js';
import { counted, number } from './format.js';
import { titleOfNodes } from './map.js';
import { lengthOf, moreButton } from './more.js';
import { groupLink, heading, leftOut, nodeLink, paneHeader, podLink, verdict } from './parts.js';

const few = 6;

// The worst come first.
const fates = {
  stranded: { title: 'Stranded', words: () => 'is stranded' },
  evicted: { title: 'Evicted, with nowhere to go', words: () => 'is evicted, and finds no node' },
  needsHand: { title: 'Moved only by hand', words: ({ to }) => `stays, unless somebody moves it to ${to}` },
  moved: { title: 'Moved', words: ({ to }) => `moves to ${to}` },
  removed: { title: 'Removed', words: () => 'is removed' },
  started: { title: 'Newly placed', words: ({ to }) => `is placed on ${to}` },
};

export const fateWords = (outcome) => fates[outcome.fate].words(outcome);

export function parameters(nodes, selector, subject) {
  const rows = Math.max(...Object.keys(fates).map((fate) => lengthOf(`failure ${fate}`, few)));
  return { nodes, selector, rows, ...(subject?.kind === 'pod' && { namespace: subject.namespace, name: subject.name }) };
}

export function overlay({ failedNodes = [], arrivals = {} } = {}) {
  const failed = new Set(failedNodes);
  return (name) => {
    if (failed.has(name)) return { class: 'failing', badge: 'fails', note: 'would fail' };
    if (!Object.hasOwn(arrivals, name)) return undefined;
    return { class: 'receiving', badge: `+${number(arrivals[name])}`, note: `would take ${counted(arrivals[name], 'pod')}` };
  };
}

export function view(feed, context) {
  const { address, map, live, actions } = context;
  const header = paneHeader('What if this fails?', titleOfNodes(address.fail, map), actions.closeFailure);
  if (map?.namespaces) return [header, verdict('note', 'A simulation moves the pods of every namespace, so it takes a certificate with the role reader or admin.')];
  const stale = feed.data && (feed.lags || feed.error || !live);
  return [
    header,
    feed.error && verdict('bad', feed.error),
    !feed.error && !feed.data && h('p', { key: 'waiting', class: 'quiet' }, 'Simulating…'),
    stale && h('p', { key: 'stale', class: 'verdict warn' }, feed.lags ? 'Out of date: the cluster has changed. ' : 'This may be out of date. ',
      feed.asking ? 'Simulating again…' : feed.lags && h('button', { key: 'again', class: 'link', onclick: () => feed.insist() }, 'Run again')),
    feed.data && h('div', { key: 'body', class: stale && 'stale' }, resultView(feed.data, context)),
  ];
}

function resultView({ failedNodes, counts, pods, groups, warnings, revision }, { address, map, actions }) {
  const { stranded = 0, evicted = 0, needsHand = 0, moved = 0 } = counts;
  const down = stranded + evicted + needsHand;
  const figure = (n, label) => h('div', {}, h('b', {}, number(n)), label);
  return [
    down > 0
      ? verdict('bad', `${counted(down, 'pod')} would be left without a live node.`)
      : verdict('good', moved > 0 ? 'Every pod that has to move would find a node.' : 'No pod would need another node.'),
    h('div', { class: 'figures' },
      figure(failedNodes.length, failedNodes.length === 1 ? 'node fails' : 'nodes fail'),
      figure(moved, moved === 1 ? 'pod moves' : 'pods move'),
      needsHand > 0 && figure(needsHand, 'by hand'),
      figure(stranded, 'stranded'),
      evicted > 0 && figure(evicted, 'evicted')),
    warnings.map((warning) => verdict('warn', warning)),
    map?.found && h('p', { key: 'search', class: 'quiet' }, 'The lists have only what matches ', h('code', {}, address.selector), '.'),
    Object.keys(fates).map((fate) => counts[fate] > 0 && fateView(fate, pods[fate] ?? { rows: [], total: 0 }, counts[fate], actions)),
    groups.total > 0 && h('div', { key: 'groups' },
      h('table', { class: 'outcomes' },
        h('thead', {}, h('tr', {}, ['Group', 'Now', 'Survive', 'After moves'].map((text) => h('th', { scope: 'col' }, text)))),
        h('tbody', {}, groups.rows.slice(0, lengthOf('failure groups', 2 * few)).map(groupRow))),
      moreButton('failure groups', 2 * few, groups.rows.length, actions.redraw) ?? leftOut(groups, 'schedctl simulate --all --fail')),
    h('p', { key: 'footnote', class: 'quiet footnote' }, 'A simulation of ', h('code', {}, address.fail), ` at revision ${revision}.`),
  ];
}

function fateView(fate, { rows, total }, count, actions) {
  const key = `failure ${fate}`;
  return h('div', { key, class: `fate ${fate}` },
    heading(`${fates[fate].title}: ${total < count ? `${number(total)} of ` : ''}${number(count)}`),
    h('ul', {}, rows.slice(0, lengthOf(key, few)).map((outcome) =>
      h('li', { key: `${outcome.namespace}/${outcome.name}` },
        h('div', { class: 'title' }, podLink(outcome),
          h('span', { class: 'route' }, outcome.from && nodeLink(outcome.from), outcome.to && [' → ', nodeLink(outcome.to)])),
        // That much goes without saying.
        outcome.reason && outcome.reason !== 'its node fails' && h('p', { class: 'reason' }, outcome.reason)))),
    moreButton(key, few, total, actions.redraw));
}

function groupRow(group) {
  return h('tr', {},
    h('th', { scope: 'row' }, groupLink(group)),
    h('td', {}, number(group.before)),
    h('td', { class: group.survivors === 0 && 'bad' }, number(group.survivors)),
    h('td', { class: toneOf(group) }, number(group.after),
      group.lost > 0 && `, ${number(group.lost)} stranded`,
      group.violating > 0 && `, ${number(group.violating)} violating`));
}

function toneOf({ before, after, lost, violating }) {
  if (after === 0 || lost > 0 || violating > 0) return 'bad';
  return after < before ? 'warn' : 'good';
}
