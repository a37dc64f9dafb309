// The pane about one node, pod, group or list, and what each adds to the map.

import { h } from './dom.js';
import * as group from './group.js';
import { historyView } from './history.js';
import * as list from './list.js';
import * as node from './node.js';
import { lagNote, paneHeader, verdict } from './parts.js';
import * as pod from './pod.js';

// Each kind has a caption, a title, a view, an overlay, and a function that follows its feeds.
const kinds = { node, pod, group, list };

export const followSubject = (subject, selector, feeds) => kinds[subject.kind].follow(subject, selector, feeds);

export function detailsView(context) {
  const { subject, details, actions } = context;
  const kind = kinds[subject.kind];
  return [
    paneHeader(kind.caption, kind.title(subject), actions.closeDetails),
    details.error && verdict('bad', details.error),
    !details.error && !details.data && h('p', { key: 'waiting', class: 'quiet' }, 'Reading…'),
    lagNote(details),
    details.data && h('div', { key: 'body' }, kind.view(details.data, context)),
    // What is gone still has one.
    kind !== list && h('div', { key: 'history', class: 'history' }, historyView(context)),
  ];
}

/** Returns a function from a node's name to a class, a badge and a note, or to nothing. */
export const overlayOf = (context) => (context.subject && context.details.data && kinds[context.subject.kind].overlay(context.details.data, context)) || (() => undefined);
