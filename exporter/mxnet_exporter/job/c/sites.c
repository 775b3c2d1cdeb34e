// Tells which node a call belongs to. A graph's node has a name; an imperative call is known by its block.
#include <stdio.h>
#include <stdlib.h>

#include "timer.h"

enum { RECORDED = 1 << 17, MOST_MEMBERS = 256, MOST_TEXT = 8192, MOST_TYPES = 256, TYPE_LENGTH = 96 };

// Autograd calls what it records `node_N`, with a new N each time. N leads to the ticket of the task that was queued
// just before, and the ticket to its site, once that has run. Each entry has its own key in its high half.
static uint64_t tickets_by_node[RECORDED], sites_by_ticket[RECORDED];
#define VIEW UINT32_MAX  // instead of a ticket: a reshape or a slice queues no task, but its gradient does

static void put(uint64_t *ring, uint32_t key, uint32_t value) { STORE(ring[key % RECORDED], (uint64_t)key << 32 | value); }

static uint32_t get(const uint64_t *ring, uint32_t key) {
    uint64_t entry = LOAD(ring[key % RECORDED]);
    return entry >> 32 == key ? entry : 0;
}

static bool is_recorded(String name) { return name[0] == 'n' && !strncmp(name, "node_", 5) && (unsigned)name[5] - '0' < 10; }

static uint32_t number_in(String name) { return strtoull(name + 5, NULL, 10); }

uint32_t ticket_of_forward(const NodeAttrs *gradient) {
    return is_recorded(gradient->name) ? get(tickets_by_node, number_in(gradient->name)) : 0;
}

typedef struct { size_t length; char text[MOST_TEXT]; } Text;

static void append(Text *to, String text, char end) {
    if (to->length + length_of(text) < MOST_TEXT) {
        memcpy(to->text + to->length, text, length_of(text));
        to->length += length_of(text);
        to->text[to->length++] = end;
    }
}

static Text *new_text(void) {
    Text *text = malloc(sizeof *text);
    if (text) text->length = 0;
    return text;
}

static uint32_t keep(Text *text, int use) {
    uint32_t place = text ? text_of(text->text, text->length, use) : 0;
    free(text);
    return place;
}

static uint32_t attributes_of(const NodeAttrs *node, int use) {
    Text *text = new_text();
    for (const Pair *pair = node->pairs; text && pair; pair = pair->next)
        if (length_of(pair->value) < 256) append(text, pair->key, '='), append(text, pair->value, '\n');
    return keep(text, use);
}

// A fused kernel is named after its operators. Its nodes are in its subgraph, which comes before a node's inputs.
static const Vector *fused_outputs(const NodeAttrs *node) {
    const Vector *subgraphs = (const Vector *)((const char *)node + timer_layout.node_inputs) - 1;
    if (subgraphs->begin == subgraphs->end || strcmp(node->op->name, "_FusedOp")) return NULL;
    const Vector *outputs = *(Vector **)subgraphs->begin;
    return outputs->begin == outputs->end ? NULL : outputs;
}

static void list_members(const Vector *entries, const NodeAttrs **seen, int *count, Text *text) {
    for (const NodeEntry *entry = (NodeEntry *)entries->begin; (char *)entry < entries->end; entry++) {
        int at = 0;
        while (at < *count && seen[at] != entry->node) at++;
        if (at < *count || *count == MOST_MEMBERS || !entry->node->op) continue;
        seen[(*count)++] = entry->node;
        list_members((const Vector *)((const char *)entry->node + timer_layout.node_inputs), seen, count, text);
        append(text, entry->node->name, '\n');
    }
}

static uint32_t members_of(const Vector *outputs) {
    const NodeAttrs *seen[MOST_MEMBERS];
    Text *text = new_text();
    int count = 0;
    if (text) list_members(outputs, seen, &count, text);
    return keep(text, OF_A_SITE);
}

typedef struct {
    uint32_t operator, origin;
    uint64_t name;  // any number that stands for it; 0 if it has none
} Identity;

// An imperative call is known by its block and its place there, and a gradient by its origin.
static bool is_in_block(const Label *label, Identity identity) {
    return !identity.name && !identity.origin && !(label->pass & BACKWARD);
}

static uint64_t key_of(const Label *label, Identity identity) {
    uint64_t node = is_in_block(label, identity) ? (uint64_t)label->block << 32 | label->ordinal : identity.name;
    return mix(mix(node, 0), (uint64_t)label->pass << 40 | (uint64_t)identity.origin << 16 | identity.operator);
}

static uint32_t new_site(const Label *label, Identity identity, Site site) {
    site.operator = identity.operator, site.origin = identity.origin, site.pass = label->pass;
    if (is_in_block(label, identity)) site.block = label->block, site.ordinal = label->ordinal;
    return add_site(key_of(label, identity), &site);
}

// With no room for its node, a call still counts for its operator.
static uint32_t or_operator(uint32_t site, const Label *label, Identity identity) {
    if (!site) ADD(tape.counts->calls_without_site, 1);
    else if (label->ticket) put(sites_by_ticket, label->ticket, site);
    return site ? site : identity.operator;
}

// An autograd.Function queues no task itself. What was queued and not recorded just before it is its forward pass.
void note_recorded(Thread *thread, const NodeAttrs *node) {
    String pushed = thread->script.depth & HAS_PUSHED ? thread->pushed : NULL;
    thread->pushed = NULL;
    if (!node->op || thread->script.pass & BACKWARD || !is_recorded(node->name)) return;
    uint32_t ticket = pushed ? thread->latest.ticket : 0;
    if (pushed != node->op->name && strcmp(node->op->name, "_CustomFunction")) ticket = VIEW;
    put(tickets_by_node, number_in(node->name), ticket);
    // A gradient that needs nothing of its forward call, as that of a mean, may run before it.
    uint32_t site = ticket && ticket != VIEW ? find(key_of(&thread->latest, (Identity){.operator = thread->latest_operator})) : 0;
    if (site) put(sites_by_ticket, ticket, site);
}

static bool has_layers(const Label *label) { return label->pass && LOAD(state) & WITH_LAYERS; }

uint32_t site_of_node(Frame *frame, const NodeAttrs *node, const Arguments *arguments) {
    const Label *label = &frame->label;
    Identity identity = {.operator = operator_of(node->op->name, length_of(node->op->name), label->context)};
    if (!has_layers(label)) return identity.operator;
    const Vector *fused = label->context.type == GPU ? fused_outputs(node) : NULL;
    String name = node->name;
    bool is_gradient = label->pass & BACKWARD;
    if (fused) {
        for (const NodeEntry *entry = (NodeEntry *)fused->begin; (char *)entry < fused->end; entry++)
            identity.name = mix(identity.name, hash_text(entry->node->name, length_of(entry->node->name)));
        // The sums that end a kernel all have one name.
        if (is_gradient) identity.origin = producer_of_input(LAST, frame, arguments);
    } else if (is_gradient && !frame->executor_arrays && is_recorded(name)) {
        uint32_t ticket = ticket_of_forward(node);
        identity.origin = ticket == VIEW ? producer_of_input(FIRST, frame, arguments) : get(sites_by_ticket, ticket);
    } else if (is_gradient && (!name[0] || !strncmp(name, "sum_grad", 8))) {
        identity.origin = producer_of_input(LAST, frame, arguments);
    } else if (name[0]) {
        identity.name = hash_text(name, length_of(name));
    }
    uint32_t site = find(key_of(label, identity));
    if (!site && has_room_for_site()) {
        Site about = {.attributes = attributes_of(node, OF_A_SITE), .members = fused ? members_of(fused) : 0};
        about.name = identity.name && !fused ? text_of(name, length_of(name), OF_A_SITE) : 0;
        site = new_site(label, identity, about);
    }
    return or_operator(site, label, identity);
}

// The names of Python's custom operators, forward and backward. We take no text from the tape.
static struct { uint32_t text; char backward[TYPE_LENGTH]; } types[MOST_TYPES];
static const char PREFIX[] = "_backward_";

static uint32_t type_of(const NodeAttrs *node) {
    static uint32_t count = 1;
    for (const Pair *pair = node->pairs; pair && !strcmp(node->op->name, "Custom"); pair = pair->next) {
        uint32_t text = strcmp(pair->key, "op_type") ? 0 : text_of(pair->value, length_of(pair->value), OF_A_SITE);
        for (uint32_t type = 1; text && type < MOST_TYPES; type++)
            if (ACQUIRE(types[type].text) == text) return type;
        uint32_t type = text && LOAD(count) < MOST_TYPES ? ADD(count, 1) : 0;
        if (type && type < MOST_TYPES) {
            snprintf(types[type].backward, TYPE_LENGTH, "%s%s", PREFIX, pair->value);
            PUBLISH(types[type].text, text);
            return type;
        }
    }
    return 0;
}

// A stateful operator is given its state and not its node, so the node is noted when the state is made.
void note_state(const NodeAttrs *node, void *op_state) {
    remember(op_state, STATE_NAME, timer_layout.is_version_2 ? 0 : text_of(node->name, length_of(node->name), OF_A_SITE));
    remember(op_state, STATE_ATTRIBUTES, attributes_of(node, OF_A_STATE));
    remember(op_state, STATE_TYPE, type_of(node));
    remember(op_state, STATE_SITE, 0);
}

uint32_t site_of_state(Frame *frame, String operator, const void *op_state, bool is_known) {
    const Label *label = &frame->label;
    bool is_gradient = !strncmp(operator, PREFIX, sizeof PREFIX - 1);
    uint32_t type = is_known ? recall(op_state, STATE_TYPE) : 0;
    const char *name = type ? types[type].backward + (is_gradient ? 0 : sizeof PREFIX - 1) : operator;
    Identity identity = {.operator = operator_of(name, strlen(name), label->context)};
    if (type) STORE(tape.sites[identity.operator].is_python, true);
    if (!has_layers(label) || !(is_known || is_gradient)) return identity.operator;
    if (is_gradient) identity.origin = is_known ? recall(op_state, STATE_SITE) : get(sites_by_ticket, label->forward);
    else identity.name = recall(op_state, STATE_NAME);
    uint32_t site = find(key_of(label, identity));
    if (!site && has_room_for_site())
        site = new_site(label, identity, (Site){.name = identity.name, .attributes = is_known ? recall(op_state, STATE_ATTRIBUTES) : 0});
    if (!is_gradient) remember(op_state, STATE_SITE, site);
    return or_operator(site, label, identity);
}

// For other work of the engine. It has a layer if a call queued it, as one does a reorder of its weights.
uint32_t site_of_task(const Label *label, uint32_t operator) {
    Identity identity = {.operator = operator, .origin = label->origin};
    if (!has_layers(label)) return operator;
    Label unplaced = {.pass = label->pass};
    uint32_t site = find(key_of(&unplaced, identity));
    if (!site && has_room_for_site()) site = new_site(&unplaced, identity, (Site){0});
    return or_operator(site, &unplaced, identity);
}
