// The panel about one node, pod or failure, and what each adds to the map.

import { h } from './dom.js';
import * as failure from './failure.js';
import * as node from './node.js';
import * as pod from './pod.js';

// Each kind has a caption, a title, a view, an overlay, and a text for while it is waiting.
const kinds = { node, pod, failure };

export function detailsView(subject, { data, error }, legend, actions) {
  const kind = kinds[subject.kind];
  return [
    h('header', {},
      h('div', {}, h('small', {}, kind.caption), h('h2', {}, kind.title(subject))),
      h('button', { key: 'close', class: 'close', 'aria-label': 'Close the details', onclick: actions.close }, '×')),
    error && h('p', { key: 'error', class: 'verdict bad' }, error),
    !error && !data && h('p', { key: 'waiting', class: 'quiet' }, kind.waiting),
    data && h('div', { key: 'body' }, kind.view(data, { subject, legend, actions })),
  ];
}

export function overlayOf(subject, data) {
  return subject && data ? kinds[subject.kind].overlay(data) : () => undefined;
}
