// The explanation of a pod: each node's verdict, and what refuses the most.

import { h } from './dom.js';
import { compareNames, counted, holding, moment, number, qualified } from './format.js';

export const caption = 'Pod';
export const waiting = 'Asking every node…';
export const title = qualified;

const words = (verdict, causes) => (verdict.rank > 0 ? `fits, choice ${verdict.rank}` : verdict.causes.map((i) => causes[i].rule).join('; '));

export function overlay({ explanations: [{ verdicts, causes, currentNode }] }) {
  const byNode = new Map(verdicts.map((verdict) => [verdict.node, verdict]));
  return (name) => {
    const verdict = byNode.get(name);
    return verdict && {
      class: name === currentNode ? 'chosen' : verdict.rank > 0 ? 'welcoming' : 'refusing',
      badge: verdict.rank > 0 ? `#${verdict.rank}` : '✕',
      note: words(verdict, causes),
    };
  };
}

export function view({ explanations: [explanation] }, { subject, actions }) {
  const { currentNode, feasibleNodes, totalNodes, reason, causes, queue, endTime } = explanation;
  const verdicts = explanation.verdicts.toSorted((a, b) => (a.rank || Infinity) - (b.rank || Infinity) || compareNames(a.node, b.node));
  const fits = `It fits on ${number(feasibleNodes.length)} of ${counted(totalNodes, 'node')}.`;
  const holds = feasibleNodes.includes(currentNode);
  return [
    currentNode
      ? h('p', { class: `verdict ${holds ? 'good' : 'warn'}` }, `On ${currentNode}${holds ? '' : ', which would not take it now'}. ${fits}`)
      : h('p', { class: 'verdict warn' }, `Pending. ${reason || fits}`),
    queue?.position > 0 && h('p', { key: 'queue' }, `Number ${number(queue.position)} in line. ${holding(queue)}`),
    endTime && h('p', { key: 'end' }, `Its time limit runs out at ${moment(endTime)}.`),
    causes.length > 0 && h('h3', {}, 'What refuses it'),
    causes.toSorted((a, b) => b.refusedNodes - a.refusedNodes).map((cause) => causeView(cause, totalNodes)),
    verdicts.length > 0 && h('h3', {}, 'Node by node'),
    h('table', { key: 'verdicts', class: 'verdicts' }, h('tbody', {}, verdicts.slice(0, subject.rows).map((verdict) =>
      h('tr', { key: verdict.node },
        h('th', { scope: 'row' }, h('button', { key: `node ${verdict.node}`, class: 'link', onclick: () => actions.openNode(verdict.node) }, verdict.node)),
        h('td', { class: verdict.rank > 0 && 'good' }, words(verdict, causes)))))),
    verdicts.length > subject.rows && h('button', { key: 'more', class: 'action', onclick: actions.showMore }, `Show more of the ${number(verdicts.length)} nodes`),
  ];
}

function causeView({ rule, detail, pods, refusedNodes, soleNodes }, totalNodes) {
  const notes = [detail, pods.length > 0 && `in the way: ${pods.join(', ')}`, soleNodes > 0 && `without it, ${counted(soleNodes, 'more node')} would fit`];
  return h('div', { class: 'meter cause' },
    h('span', {}, rule),
    h('span', {}, counted(refusedNodes, 'node')),
    h('i', { '--share': `${(100 * refusedNodes) / totalNodes}%` }),
    h('small', {}, notes.filter(Boolean).join(' · ')));
}
