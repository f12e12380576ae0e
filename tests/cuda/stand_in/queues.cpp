#include "queues.h"

#include "device_memory.h"

#include <chrono>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

struct CUgraph_st {
    std::vector<std::function<CUresult()>> work;
    bool is_spoilt;
};

struct CUstream_st {
    bool follows_default; // and the default stream follows it
    std::deque<std::function<CUresult()>> work = {};
    uint64_t done = 0;
    CUgraph draft = nullptr;
};

// The point after so many pieces of a stream's work.
struct CUevent_st {
    CUstream_st *stream = nullptr;
    uint64_t count = 0;
    std::shared_ptr<double> time = {};
    int questions = 0;
};

namespace {

constexpr int MOST_QUESTIONS = 100;

// Never destroyed, since a library may call the driver while the process exits.
auto &streams = *new std::vector<CUstream_st *>{new CUstream_st{false}};
CUresult failure;
int depth;

CUstream_st *queue_of(CUstream stream) { return stream && stream != CU_STREAM_LEGACY ? stream : streams[0]; }
CUevent_st end_of(CUstream_st *stream) { return {stream, stream->done + stream->work.size()}; }
bool has_passed(const CUevent_st &point) { return !point.stream || point.stream->done >= point.count; }

CUresult run_until(const CUevent_st &point) {
    while (!has_passed(point)) {
        const auto work = std::move(point.stream->work.front());
        point.stream->work.pop_front();
        point.stream->done++;
        depth++;
        const CUresult result = work();
        depth--;
        failure = failure ? failure : result;
    }
    return CUDA_SUCCESS;
}

void wait_in(CUstream_st *stream, CUevent_st point) {
    if (!has_passed(point))
        stream->work.push_back([point] { return run_until(point); });
}

// A card's error would stay for good. Here it is given once, so that one process can test several.
CUresult finish_at(CUevent_st point) {
    run_until(point);
    return std::exchange(failure, CUDA_SUCCESS);
}

CUstream_st *after_implied_waits(CUstream given) {
    CUstream_st *stream = queue_of(given);
    for (CUstream_st *other : streams)
        if (stream == streams[0] ? other->follows_default : other == streams[0] && stream->follows_default)
            wait_in(stream, end_of(other));
    return stream;
}

bool had_passed(CUevent_st point) {
    const bool had = has_passed(point);
    run_until(point);
    return had;
}

} // namespace

CUstream new_stream(bool follows_default) { return streams.emplace_back(new CUstream_st{follows_default}); }

void enqueue(CUstream stream, std::function<CUresult()> work) {
    if (only_counts())
        return;
    if (is_drafting(stream))
        stream->draft->work.push_back(std::move(work));
    else
        after_implied_waits(stream)->work.push_back(std::move(work));
}

CUresult finish(CUstream stream) {
    if (!is_drafting(stream))
        return finish_at(end_of(after_implied_waits(stream)));
    stream->draft->is_spoilt = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

bool was_finished(CUstream stream) { return had_passed(end_of(queue_of(stream))); }

// The newest stream goes first, so that one which should have waited for the default stream does not seem to.
CUresult finish_all() {
    for (size_t at = streams.size(); at--;)
        run_until(end_of(streams[at]));
    return finish_at({});
}

void begin_graph(CUstream stream) { stream->draft = new CUgraph_st{}; }
bool is_drafting(CUstream stream) { return queue_of(stream)->draft; }

CUgraph end_graph(CUstream stream) {
    const std::unique_ptr<CUgraph_st> draft(std::exchange(stream->draft, nullptr));
    return draft->is_spoilt ? nullptr : copy_graph(draft.get());
}

CUgraph copy_graph(CUgraph graph) { return new CUgraph_st(*graph); }
void free_graph(CUgraph graph) { delete graph; }

void launch_graph(CUgraph graph, CUstream stream) {
    for (const auto &work : graph->work)
        enqueue(stream, work);
}

CUevent new_event() { return new CUevent_st; }
void free_event(CUevent event) { delete event; }

void record(CUevent event, CUstream stream) {
    const auto time = std::make_shared<double>();
    enqueue(stream, [time] {
        *time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
        return CUDA_SUCCESS;
    });
    *event = end_of(queue_of(stream));
    event->time = time;
}

void follow(CUstream stream, CUevent event) { wait_in(queue_of(stream), *event); }
CUresult finish(CUevent event) { return finish_at(*event); }
double time_of(CUevent event) { return *event->time; }

// It stays behind for many questions, so that memory which it guards is seen to be held back, but not for ever.
bool is_finished(CUevent event) {
    return ++event->questions > MOST_QUESTIONS ? had_passed(*event) : has_passed(*event);
}

bool is_running_work() { return depth; }
