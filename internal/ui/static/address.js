// The address holds the view, so that Back, a reload and a shared link all show it.
//
//   selector                the text of the box
//   by                      the labels that divide the map
//   node, pod, group, list  what the details are about; at most one
//   fail                    a selector for the nodes of the what-if
//   at                      the part of the page that a link has led to

const subjects = ['node', 'pod', 'group', 'list'];

export const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The changes that close the details. */
export const noSubject = Object.fromEntries(subjects.map((kind) => [kind, undefined]));

/** Returns the present address with some changes. An undefined value removes its part. */
export function href(changes) {
  const replaced = subjects.some((kind) => kind in changes) && noSubject;
  const parts = Object.entries({ ...readAddress(), at: undefined, ...replaced, ...changes });
  return `#${new URLSearchParams(parts.filter(([name, value]) => value || (name === 'by' && value === '')))}`;
}

/** Returns the `kind` of what the details are about, with its `name` and any `namespace`. */
export function subjectOf(address) {
  const kind = subjects.find((kind) => address[kind]);
  if (!kind) return undefined;
  const id = `${kind} ${address[kind]}`;
  if (kind === 'node' || kind === 'list') return { id, kind, name: address[kind] };
  const slash = address[kind].indexOf('/');
  return { id, kind, namespace: slash < 0 ? 'default' : address[kind].slice(0, slash), name: address[kind].slice(slash + 1) };
}
