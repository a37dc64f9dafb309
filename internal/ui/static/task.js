// The work that runs for a pod, as its holder reports it.

import { h } from './dom.js';
import { counted, moment } from './format.js';
import { pill } from './parts.js';

const stateOf = (task) => task.state.replace('STATE_', '').toLowerCase();

function toneOf(task) {
  if (task.failing || task.overdue || task.nodeLost || stateOf(task) === 'failed') return 'bad';
  return ['ready', 'succeeded'].includes(stateOf(task)) && !task.stop ? 'good' : 'warn';
}

/** Says why an outgoing task is still there. */
export function outgoingWords({ overdue, stop, stopTime }) {
  if (!stop) return 'serves until its successor is ready';
  return `${overdue ? 'is overdue: it ' : ''}was told to stop${stopTime ? ` at ${moment(stopTime)}` : ''}`;
}

export function taskView(task, label) {
  const notes = [
    task.outgoing && `It ${outgoingWords(task)}.`,
    task.nodeLost && 'Its node is lost.',
    task.waiting && 'It waits for other tasks to stop.',
    task.failing && 'It keeps failing.',
    task.restarts > 0 && `${counted(task.restarts, 'restart')}.`,
    task.readyTime && !task.outgoing && `Ready since ${moment(task.readyTime)}.`,
    Object.entries(task.ports).map(([name, port]) => `${name} at ${task.address}:${port}.`),
  ];
  return h('div', { key: `task ${task.uid} ${task.generation}`, class: 'item' },
    h('div', { class: 'title' }, h('span', {}, label), pill(toneOf(task), task.nodeLost ? 'lost' : task.stop ? 'stopping' : stateOf(task))),
    h('p', { class: 'quiet' }, notes.flat().filter(Boolean).join(' ')),
    task.message && h('pre', {}, task.message));
}
