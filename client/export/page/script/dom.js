// Making elements. A string only ever becomes a text node, so no name can turn into markup.

/** @param {string} id */
function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function selectById(id) {
    return /** @type {HTMLSelectElement} */ (byId(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function make(tag, className, ...children) {
    const element = document.createElement(tag);

    if (className)
        element.className = className;
    element.append(...children);
    return element;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
function makeButton(text, action) {
    const button = make('button', '', text);

    button.addEventListener('click', action);
    return button;
}

/**
 * The JSON in a script element.
 * @param {string} id
 */
function readData(id) {
    return JSON.parse(byId(id).textContent || '');
}

/**
 * Shows text beside the pointer, or with none hides it.
 * @param {string} text
 * @param {MouseEvent} event
 */
function showTooltip(text, event) {
    const tooltip = byId('tooltip');
    const gap = 14;

    tooltip.hidden = !text;
    tooltip.textContent = text;
    tooltip.style.left = '0';

    const {width, height} = tooltip.getBoundingClientRect();
    const fitsBelow = event.clientY + gap + height < innerHeight;
    tooltip.style.left = `${clamp(event.clientX + gap, 0, innerWidth - width - 2 * gap)}px`;
    tooltip.style.top = `${event.clientY + (fitsBelow ? gap : -gap - height)}px`;
}

/**
 * Has the tooltip follow a mouse over an element.
 * @param {HTMLElement} element
 * @param {(event: MouseEvent) => string} describe
 */
function addTooltip(element, describe) {
    element.addEventListener('pointermove', event =>
        showTooltip(event.pointerType === 'touch' || event.buttons ? '' : describe(event), event));
    element.addEventListener('pointerleave', event => showTooltip('', event));
}
