// A family of pods keeps its colour for as long as it can, whatever its rank.

const count = 10; // as many as theme.css has
const owners = new Array(count); // the selector of the family that last had each colour

/** Gives a colour to each entry of the legend. */
export function assignColours(legend) {
  const shown = legend.map((entry) => entry.selector);
  for (const family of shown.filter((family) => !owners.includes(family))) {
    const unused = owners.findIndex((owner) => owner === undefined);
    owners[unused >= 0 ? unused : owners.findIndex((owner) => !shown.includes(owner))] = family;
  }
}

export function colourOf(family, legend) {
  return legend.some((entry) => entry.selector === family) ? `var(--colour-${owners.indexOf(family)})` : 'var(--colour-other)';
}
