// What would happen if some nodes failed.

import { h } from './dom.js';
import { counted, number, qualified } from './format.js';
import { podList } from './problems.js';

export const caption = 'What if this fails?';
export const waiting = 'Simulating…';
export const title = (subject) => subject.title;

export function overlay({ failedNodes, arrivals }) {
  const failed = new Set(failedNodes);
  return (name) => {
    if (failed.has(name)) return { class: 'failing', badge: 'fails', note: 'would fail' };
    if (!Object.hasOwn(arrivals, name)) return undefined;
    return { class: 'receiving', badge: `+${number(arrivals[name])}`, note: `would take ${counted(arrivals[name], 'pod')}` };
  };
}

export function view({ failedNodes, moved, needForce, removed, stranded, groups, groupsHit, warnings, revision }, { subject, actions }) {
  const figure = (n, label) => h('div', {}, h('b', {}, number(n)), label);
  return [
    stranded.total > 0
      ? h('p', { class: 'verdict bad' }, `${counted(stranded.total, 'pod')} would be left without a live node.`)
      : h('p', { class: `verdict ${needForce > 0 ? 'warn' : 'good'}` }, moved > 0 ? 'Every pod that has to move would find a node.' : 'No pod would need another node.'),
    needForce > 0 && h('p', { class: 'verdict warn' }, `${counted(needForce, 'pod')} could go elsewhere, but that would be up to you: schedd would make no such move by itself.`),
    h('div', { class: 'figures' },
      figure(failedNodes.length, failedNodes.length === 1 ? 'node fails' : 'nodes fail'),
      figure(moved, moved === 1 ? 'pod moves' : 'pods move'),
      figure(stranded.total, 'stranded'),
      removed > 0 && figure(removed, 'removed')),
    warnings.map((warning) => h('p', { class: 'verdict warn' }, warning)),
    stranded.total > 0 && podList(stranded, 'schedctl simulate --fail', actions),
    groups.length > 0 && h('table', { class: 'outcomes' },
      h('thead', {}, h('tr', {}, ['Group', 'Now', 'Survive', 'After moves'].map((text) => h('th', { scope: 'col' }, text)))),
      h('tbody', {}, groups.map(groupRow))),
    groupsHit > groups.length && h('p', { class: 'quiet' }, `These are the hardest hit of ${counted(groupsHit, 'group')}.`),
    h('p', { class: 'quiet footnote' }, 'A simulation of ', h('code', {}, subject.nodes), ` at revision ${revision}. `,
      h('button', { key: 'again', class: 'link', onclick: () => actions.openFailure(subject.nodes, subject.title) }, 'Run again')),
  ];
}

function groupRow(group) {
  return h('tr', {},
    h('th', { scope: 'row' }, qualified(group)),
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
