// The details of a pod: where it is, its tasks, and each node's verdict on it.

import { h } from './dom.js';
import { fateWords } from './failure.js';
import { compareNames, counted, holding, moment, number, qualified } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { annotations, errorNote, facts, groupLink, heading, lagNote, nodeLink, origin, pairTags, podLink, verdict } from './parts.js';
import { taskView } from './task.js';

const fewVerdicts = 6;

export const caption = 'Pod';
export const title = qualified;

export function follow({ namespace, name }, _, { details, explanation, history }) {
  details.follow('pod', { namespace, name });
  explanation.follow('explain', { namespace, name });
  history.follow('history', { kind: 'Pod', namespace, name });
}

const words = (verdict, causes) => (verdict.rank > 0 ? `fits, choice ${verdict.rank}` : verdict.causes.map((i) => causes[i].rule).join('; '));

export function overlay({ pod }, { explanation, failure }) {
  // The what-if has marks of its own.
  const { verdicts = [], causes } = (!failure && explanation.data) || {};
  const byNode = new Map(verdicts.map((verdict) => [verdict.node, verdict]));
  return (name) => {
    const verdict = byNode.get(name);
    if (name === pod.status.node) return { class: 'chosen', note: `has ${qualified(pod)}` };
    return verdict && { class: verdict.rank > 0 ? 'welcoming' : 'refusing', badge: verdict.rank > 0 ? `#${verdict.rank}` : '✕', note: words(verdict, causes) };
  };
}

export function view({ pod, tasks }, { explanation, failure, actions }) {
  const { spec = {}, status } = pod;
  const fate = failure?.opened && qualified(failure.opened) === qualified(pod) && failure.opened;
  const other = (ref) => ref && (ref.name ? podLink(ref) : 'a pod of another namespace');
  return [
    placeView(status, tasks, explanation.data),
    status.queue?.position > 0 && h('p', { key: 'queue' }, `Number ${number(status.queue.position)} in line. ${holding(status.queue)}`),
    status.endTime && h('p', { key: 'end' }, `Its time limit runs out at ${moment(status.endTime)}.`),
    fate && verdict('note', `In the what-if below, it ${fateWords(fate)}.`),
    facts([
      ['Group', status.group !== '' && groupLink({ namespace: pod.namespace, name: status.group })],
      ...origin(status),
      ['Placed', status.placeTime && moment(status.placeTime)],
      ['Priority', spec.priority || undefined],
      ['Nodes', spec.nodes ? h('code', {}, spec.nodes) : undefined],
      ['Pinned to', pod.node !== '' && !pod.adopt && nodeLink(pod.node)],
      ['Command', spec.run && h('code', {}, spec.run.command.join(' '))],
      ['Evicted for', other(status.evictedFor)],
      ['Replaces', other(status.replaces)],
    ]),
    tasks.length > 0 && h('div', { key: 'tasks' },
      heading(tasks.length > 1 ? 'Tasks' : 'Task'),
      tasks.toReversed().map((task) => taskView(task, [`Generation ${task.generation} on `, nodeLink(task.node)]))),
    pairTags('Requests', spec.requests),
    pairTags('Labels', spec.labels),
    annotations('Annotations', spec.annotations),
    h('div', { key: 'explanation' }, explanationView(explanation, actions)),
  ];
}

function placeView({ node, nodeLost, reason }, tasks, explanation) {
  if (!node) return verdict('warn', `Pending. ${reason}`);
  if (nodeLost) return verdict('bad', 'On ', nodeLink(node), ', which is lost.');
  const refused = explanation?.currentNode === node && !explanation.feasibleNodes.includes(node);
  const unready = tasks.length > 0 && !tasks.some(({ state, stop, nodeLost, outgoing }) =>
    (state === 'STATE_READY' && !stop && !nodeLost) || (state === 'STATE_SUCCEEDED' && !outgoing));
  return verdict(refused || unready || reason ? 'warn' : 'good',
    'On ', nodeLink(node), refused && ', which would not take it now', unready && ', and not ready', '. ', reason && `${reason[0].toUpperCase()}${reason.slice(1)}.`);
}

function explanationView(feed, actions) {
  if (!feed.data) return [heading('Where it fits'), errorNote(feed) || h('p', { class: 'quiet' }, 'Asking every node…')];
  const { feasibleNodes, totalNodes, causes } = feed.data;
  const verdicts = feed.data.verdicts.toSorted((a, b) => (a.rank || Infinity) - (b.rank || Infinity) || compareNames(a.node, b.node));
  return [
    heading([`It fits on ${number(feasibleNodes.length)} of ${counted(totalNodes, 'node')}`, lagNote(feed)]),
    errorNote(feed),
    causes.toSorted((a, b) => b.refusedNodes - a.refusedNodes).map((cause) => causeView(cause, totalNodes)),
    h('table', { key: 'verdicts', class: 'verdicts' }, h('tbody', {}, verdicts.slice(0, lengthOf('details verdicts', fewVerdicts)).map((verdict) =>
      h('tr', { key: verdict.node },
        h('th', { scope: 'row' }, nodeLink(verdict.node)),
        h('td', { class: verdict.rank > 0 && 'good' }, words(verdict, causes)))))),
    moreButton('details verdicts', fewVerdicts, verdicts.length, actions.redraw),
  ];
}

function causeView({ rule, detail, pods, refusedNodes, soleNodes }, totalNodes) {
  const notes = [detail, pods.length > 0 && `in the way: ${pods.join(', ')}`, soleNodes > 0 && `without it, ${counted(soleNodes, 'more node')} would fit`];
  return h('div', { class: 'meter cause' },
    h('span', {}, rule),
    h('span', {}, `refuses ${counted(refusedNodes, 'node')}`),
    h('i', { '--share': `${(100 * refusedNodes) / totalNodes}%` }),
    h('small', {}, notes.filter(Boolean).join(' · ')));
}
