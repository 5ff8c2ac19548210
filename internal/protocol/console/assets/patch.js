// Makes one element like another by changing only what differs, so that scrolling, hovering and
// opened rows outlast an update.

/**
 * @param {Node} node any node
 * @returns {string} what two nodes must share for one to be made into the other
 */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * @param {Element} element what the page has
 * @param {Element} fresh what it should be like
 */
function patchAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === element.getAttribute(name)) {
      continue;
    }
    if (value === null) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value);
    }
  }
}

/**
 * A child with the attribute data-key follows its key to a new place. The others go by their order.
 * @param {Node} node what the page has
 * @param {Node} fresh what it should be like, which this takes apart
 */
export function patch(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) {
      node.nodeValue = fresh.nodeValue;
    }
    return;
  }
  patchAttributes(node, fresh);
  const focused = document.activeElement;
  const unused = Map.groupBy(node.childNodes, identity);
  const children = [...fresh.childNodes].map((wanted) => {
    const child = unused.get(identity(wanted))?.shift();
    if (child) {
      patch(child, wanted);
    }
    return child ?? wanted;
  });
  for (const child of [...unused.values()].flat()) {
    child.remove();
  }
  children.forEach((child, place) => {
    if (node.childNodes[place] !== child) {
      node.insertBefore(child, node.childNodes[place] ?? null);
    }
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true }); // moving an element takes the focus from it
  }
}
