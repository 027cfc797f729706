// The reader's choices live in the address, after the #, so that Back, a reload and a link all keep them.

const address = () => new URLSearchParams(location.hash.slice(1));
let followed = location.hash;

/** Each of the `changes` is a list of values, and an empty one removes its key. A new step can be undone by Back. */
function choose(changes, newStep = true) {
  const next = address();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of values) next.append(key, value);
  }
  history[newStep ? "pushState" : "replaceState"](null, "", `#${next}`);
  followed = location.hash;
}

addEventListener("popstate", () => {
  if (followed !== (followed = location.hash)) dispatchEvent(new Event("address"));
});

// Following a link to a section would replace the choices with that section's name.
$("nav").onclick = (event) => {
  if (!event.target.hash) return;
  event.preventDefault();
  choose({});
  $(event.target.hash).scrollIntoView();
};
