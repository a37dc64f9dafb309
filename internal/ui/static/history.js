// What has happened to the open node, pod or group, newest first.

import { h } from './dom.js';
import { moment, qualified } from './format.js';
import { lengthOf, moreButton } from './more.js';
import { errorNote, heading, lagNote, nodeLink, podLink } from './parts.js';

const few = 8;

export function historyView({ history, subject, map, actions }) {
  const { entries = [], earlier, gaps } = history.data ?? {};
  const note = (key, ...text) => h('p', { key, class: 'quiet more' }, text);
  return [
    heading(['History', subject.kind === 'node' && map?.namespaces && ' of your pods here', lagNote(history)]),
    errorNote(history),
    !history.error && entries.length === 0 && note('none', history.data ? 'Nothing is recorded.' : 'Reading…'),
    h('ol', { key: 'entries' }, entries.slice(0, lengthOf('details history', few)).map((entry) => entryView(entry, subject))),
    moreButton('details history', few, entries.length, actions.redraw) ??
      (earlier && note('earlier', 'For earlier changes: ', h('code', {}, `schedctl history ${subject.kind} ${subject.namespace ? qualified(subject) : subject.name}`))),
    gaps && note('gaps', 'The member that answered lacks some of this time, so changes may be missing.'),
  ];
}

function entryView(entry, subject) {
  const { kind, action, from, to, node, cause, caller, message, time, generation } = entry;
  const place = (name) => (kind === 'Pod' && !(subject.kind === 'node' && name === subject.name) ? nodeLink(name) : h('span', {}, name));
  const ofAnotherPod = subject.kind !== 'pod' && (kind === 'Pod' || kind === 'Task');
  // A task's `from` and `to` are states, which its action already names.
  const ends = kind === 'Task' ? entry.exitCode !== 0 && ` with status ${entry.exitCode}` : [
    from && [' from ', place(from)],
    to && [kind === 'Node' ? ': ' : action === 'placed' ? ' on ' : ' to ', place(to)],
  ];
  return h('li', {},
    h('p', {},
      kind === 'Task' && (ofAnotherPod ? 'task of ' : `task ${generation} `),
      ofAnotherPod && [podLink(entry), ' '],
      h('b', {}, action), ends,
      node && subject.kind !== 'node' && [' on ', nodeLink(node)]),
    h('small', {}, [moment(time), cause, caller && `by ${caller}`].filter(Boolean).join(' · ')),
    message && h('pre', {}, message));
}
